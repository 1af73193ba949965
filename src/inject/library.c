#include "inject/library.h"

#include "base/text.h"
#include "inject/remote_memory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DLOPEN_INTERNAL 0x80000000 // what __libc_dlopen_mode wants in its flags
#define NO_DESCRIPTOR 1000

static uint64_t checksum(const struct payload *payload)
{
    return map_hash(0, payload->start, (size_t)(payload->end - payload->start));
}

// With our prefix, so that the next attach closes a descriptor that a killed inspector left.
static char *file_name(const struct payload *payload)
{
    return xasprintf(REMOTE_NAME "-%s-%08x.so", payload->name, (uint32_t)checksum(payload));
}

struct module *payload_find(struct target *target, const struct payload *payload)
{
    scoped_free char *name = file_name(payload);
    if (!target->readable || !modules_refresh(&target->modules, &(struct error){0}))
        return NULL;
    vec_each (module, &target->modules.loaded)
        if (text_ends((*module)->path, name))
            return *module;
    return NULL;
}

static void plan_calls(const struct payload *payload, struct syscall_plan *plan)
{
    const struct syscall usual[] = {
        SYSCALL(openat, (uint64_t)AT_FDCWD, 0, O_RDONLY | O_CLOEXEC),
        SYSCALL(read, NO_DESCRIPTOR),
        SYSCALL(newfstatat, NO_DESCRIPTOR, 0, 0, AT_EMPTY_PATH),
        SYSCALL(mprotect, 0, PAGE_BYTES, PROT_READ),
        SYSCALL(madvise, 0, PAGE_BYTES, MADV_DONTNEED),
        SYSCALL(futex, 0, FUTEX_WAKE_PRIVATE),
        // Without CLONE_SIGHAND these flags are refused, so a preflight check starts no thread.
        SYSCALL(clone, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_THREAD | CLONE_SYSVSEM),
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        vec_push(&plan->calls, usual[i]);
    for (size_t i = 0; i < payload->make_count; i++)
        vec_push(&plan->calls, payload->makes[i]);
}

static bool call_for(struct target *target, const struct payload *payload, struct call *call,
                     struct error *err)
{
    scoped_vec struct syscall_plan plan = {0};
    plan_calls(payload, &plan);
    call->makes = &plan;
    call->ignore_seccomp = target->options->trace.ignore_seccomp;
    bool ok = call_function(&target->modules, call, err);
    call->makes = NULL;
    return ok;
}

struct loading {
    struct target *target;
    const struct payload *payload;
    char *name;
    uint64_t dlopen, flags, dlerror, syscall;
};

static bool find_loader(struct loading *loading, struct error *err)
{
    const struct modules *modules = &loading->target->modules;
    loading->flags = RTLD_NOW | RTLD_LOCAL;
    loading->dlopen = modules_lookup(modules, "dlopen");
    loading->dlerror = loading->dlopen ? modules_lookup(modules, "dlerror") : 0;
    loading->syscall = modules_lookup(modules, "syscall");
    if (!loading->dlopen) { // before glibc 2.34, and without libdl
        loading->dlopen = modules_lookup(modules, "__libc_dlopen_mode");
        loading->flags |= DLOPEN_INTERNAL;
    }
    if (modules->loader_base && loading->dlopen && loading->syscall)
        return true;
    return error_set(err, "pid %d is linked statically, so it cannot load our %s library",
                     modules->process->pid, loading->payload->name);
}

// Takes the loader's message, which the program would otherwise find with its own dlerror().
static bool explain(const struct loading *loading, struct error *err)
{
    struct target *target = loading->target;
    struct call call = {.function = loading->dlerror};
    scoped_free char *reason = call.function && call_for(target, loading->payload, &call, err) && call.result
                                   ? memory_read_string(&target->modules.memory, call.result, 512)
                                   : NULL;
    const char *after_path = reason ? strstr(reason, ": ") : NULL;
    return error_set(err, "pid %d could not load our %s library: %s", target->process.pid,
                     loading->payload->name, after_path ? after_path + 2 : reason ?: "dlopen failed");
}

// A debugger opens the path that the loader remembers, and would block on whatever has that descriptor next.
static void rename_in_loader(const struct loading *loading, uint64_t handle, const char *path)
{
    scoped_memory struct memory memory = {-1};
    uint64_t at = 0;
    if (!memory_open(&memory, &loading->target->process, O_RDWR, &(struct error){0}) ||
        !memory_read(&memory, handle + offsetof(struct link_map, l_name), &at, sizeof at))
        return;
    scoped_free char *remembered = memory_read_string(&memory, at, CALL_DATA_MAX);
    if (remembered && strcmp(remembered, path) == 0 && strlen(loading->name) <= strlen(path))
        memory_write(&memory, at, loading->name, strlen(loading->name) + 1);
}

static bool open_path(const struct loading *loading, char *path, struct error *err)
{
    struct call call = {.function = loading->dlopen,
                        .args = {0, loading->flags},
                        .data = path,
                        .data_size = strlen(path) + 1,
                        .data_args = 1};
    if (!call_for(loading->target, loading->payload, &call, err))
        return false;
    path[call.data_size - 1] = '\0'; // it came back from the target
    if (!call.result)
        return explain(loading, err);
    rename_in_loader(loading, call.result, path);
    return true;
}

static bool fill(int fd, const struct payload *payload)
{
    return write(fd, payload->start, (size_t)(payload->end - payload->start)) ==
           payload->end - payload->start;
}

static bool fill_and_seal(int fd, const struct payload *payload)
{
    return fill(fd, payload) && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0;
}

// The loader takes two libraries with one path for the same, and descriptors are reused. So the path spells
// the library's checksum in steps that lead nowhere.
static char *descriptor_path(const struct payload *payload, int fd)
{
    char steps[2 * 32 + 1] = "";
    uint64_t bits = checksum(payload);
    char *end = steps;
    for (int bit = 0; bit < 32; bit++)
        end = stpcpy(end, bits >> bit & 1 ? "./" : "/");
    return xasprintf("/proc/thread-self/fd/%s%d", steps, fd);
}

// The program runs between our calls, and may have closed the descriptor and opened something else.
static bool is_still_ours(const struct loading *loading, int theirs)
{
    scoped_close int directory = process_open_file(&loading->target->process, "fd", O_PATH | O_DIRECTORY);
    scoped_free char *number = xasprintf("%d", theirs);
    scoped_free char *expected = xasprintf("/memfd:%s", loading->name);
    char link[128] = {0};
    return readlinkat(directory, number, link, sizeof link - 1) > 0 && text_starts(link, expected);
}

static bool load_through_memfd(const struct loading *loading, struct error *err)
{
    struct target *target = loading->target;
    scoped_free char *name = xstrdup(loading->name);
    struct call create = {.function = loading->syscall,
                          .args = {SYS_memfd_create, 0, MFD_CLOEXEC | MFD_ALLOW_SEALING},
                          .data = name,
                          .data_size = strlen(name) + 1,
                          .data_args = 1 << 1};
    if (!call_for(target, loading->payload, &create, err))
        return false;
    int theirs = (int)create.result;
    if (theirs < 0 || !is_still_ours(loading, theirs))
        return error_set(err, "pid %d could not make a memfd; it may have no free file descriptor",
                         target->process.pid);
    scoped_free char *link = xasprintf("fd/%d", theirs);
    scoped_free char *path = descriptor_path(loading->payload, theirs);
    scoped_close int ours = process_open_file(&target->process, link, O_RDWR);
    bool ok = ours >= 0 && fill_and_seal(ours, loading->payload)
                  ? open_path(loading, path, err)
                  : error_errno(err, "cannot hand our library to pid %d", target->process.pid);
    struct call close_it = {.function = loading->syscall, .args = {SYS_close, (uint64_t)theirs}};
    if (is_still_ours(loading, theirs))
        call_for(target, loading->payload, &close_it, &(struct error){0});
    return ok;
}

// For a root with no /proc. The file is there for one call.
static bool load_through_file(const struct loading *loading, struct error *err)
{
    const struct process *process = &loading->target->process;
    scoped_free char *name = xasprintf(".%d-%s", getpid(), loading->name);
    scoped_free char *path = xasprintf("/tmp/%s", name);
    scoped_close int directory = process_open_file(process, "root/tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW);
    scoped_close int file = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_set(err,
                         "pid %d has neither /proc nor a /tmp that we can write to, and needs one to load "
                         "our %s library",
                         process->pid, loading->payload->name);
    bool ok = fill(file, loading->payload) && fchmod(file, 0555) == 0
                  ? open_path(loading, path, err)
                  : error_errno(err, "cannot write to the /tmp of pid %d", process->pid);
    unlinkat(directory, name, 0);
    return ok;
}

static bool has_proc(const struct process *process)
{
    scoped_free char *path = xasprintf("root/proc/%d/fd", process_inner_pid(process));
    scoped_close int found = process_open_file(process, path, O_PATH | O_DIRECTORY);
    scoped_free char *outer_path = xasprintf("root/proc/%d/fd", process->pid);
    scoped_close int outer = process_open_file(process, outer_path, O_PATH | O_DIRECTORY);
    return found >= 0 || outer >= 0;
}

// A dlopen that an inspector did not wait for goes on by itself, and maps the library long before it can run.
static bool require_loaded(struct target *target, const struct payload *payload, struct module *module,
                           struct error *err)
{
    uint8_t loaded = 0;
    memory_read(&target->modules.memory, module_lookup(module, "meminspect_loaded"), &loaded, sizeof loaded);
    return loaded || error_again(err, "pid %d is still loading our %s library; try again",
                                 target->process.pid, payload->name);
}

struct module *payload_load(struct target *target, const struct payload *payload, struct error *err)
{
    if (!target_may_change(target, err))
        return NULL;
    struct module *module = payload_find(target, payload);
    if (module)
        return require_loaded(target, payload, module, err) ? module : NULL;
    scoped_free char *name = file_name(payload);
    struct loading loading = {.target = target, .payload = payload, .name = name};
    if (!find_loader(&loading, err) ||
        !(has_proc(&target->process) ? load_through_memfd : load_through_file)(&loading, err))
        return NULL;
    module = payload_find(target, payload);
    if (!module)
        error_set(err, "pid %d has ended, or has unloaded our %s library", target->process.pid,
                  payload->name);
    return module;
}

bool payload_call(struct target *target, const struct payload *payload, const char *function,
                  struct call *call, struct error *err)
{
    struct module *module = payload_load(target, payload, err);
    if (!module)
        return false;
    call->function = module_lookup(module, function);
    return call->function ? call_for(target, payload, call, err)
                          : error_set(err, "our %s library in pid %d has no function %s", payload->name,
                                      target->process.pid, function);
}

int payload_share(const struct payload *payload)
{
    scoped_free char *name = file_name(payload);
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || fill_and_seal(fd, payload))
        return fd;
    cleanup_close(&fd);
    return -1;
}
