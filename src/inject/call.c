#include "inject/call.h"

#include "base/clock.h"
#include "base/progress.h"
#include "inject/remote_memory.h"
#include "inject/safe_point.h"
#include "inject/tracer.h"
#include "inject/x86_64/call_stub.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SAFE_POINT_PATIENCE_MS 3000
#define DEFAULT_PATIENCE_MS 10000

// The span: a page of code, which also guards the stack above it; the frame; vector state; the data.
enum {
    AT_DATA = CALL_SPAN_BYTES - CALL_DATA_MAX,
    AT_VECTOR_STATE = AT_DATA - 4 * PAGE_BYTES,
    AT_FRAME = AT_VECTOR_STATE - PAGE_BYTES,
};

struct attempt {
    struct modules *modules;
    struct maps maps;
    struct remote_access access;
    struct backtracer *backtracer;
    struct syscall_plan plan;
    uint64_t errno_location;
    struct call *call;
    pid_t tid;
};

static bool map_span(struct remote *remote, uint64_t *span, struct error *err)
{
    struct remote_file file;
    if (!remote_file_create(remote, CALL_SUFFIX, PAGE_BYTES, &file, err))
        return false;
    scoped_close int ours = file.ours;
    struct remote_map code = {
        .size = CALL_SPAN_BYTES, .protection = PROT_READ | PROT_EXEC, .flags = MAP_PRIVATE, .file = &file};
    bool mapped = write(ours, call_stub, (size_t)(call_stub_end - call_stub)) > 0
                      ? remote_map(remote, &code, err)
                      : error_errno(err, "cannot write to a memfd");
    *span = code.address;
    struct remote_map stack = {.address = code.address + PAGE_BYTES,
                               .size = CALL_SPAN_BYTES - PAGE_BYTES,
                               .protection = PROT_READ | PROT_WRITE,
                               .flags = MAP_PRIVATE | MAP_FIXED};
    return remote_file_close(remote, &file, err) && mapped && remote_map(remote, &stack, err);
}

static bool run_in_span(struct attempt *attempt, struct remote *remote, uint64_t span, struct error *err)
{
    struct call *call = attempt->call;
    const struct memory *memory = &attempt->access.memory;
    struct call_frame frame = {.function = call->function,
                               .errno_location = attempt->errno_location,
                               .signal_mask = remote->signal_mask,
                               .vector_state = span + AT_VECTOR_STATE};
    for (size_t i = 0; i < COUNT_OF(frame.args); i++)
        frame.args[i] = call->args[i] + (call->data_args >> i & 1 ? span + AT_DATA : 0);
    call_frame_set_home(&frame, &remote->home);
    struct user_regs_struct regs = remote->home;
    regs.rip = span;
    regs.rsp = regs.rbx = span + AT_FRAME;
    uint64_t ignored = 0;
    if (!memory_write(memory, regs.rbx, &frame, sizeof frame) ||
        !memory_write(memory, span + AT_DATA, call->data, call->data_size))
        return error_errno(err, "cannot write to pid %d", attempt->access.process->pid);
    if (!remote_run(remote, regs, span + (uint64_t)(call_stub_done - call_stub),
                    call->patience_ms ?: DEFAULT_PATIENCE_MS, &ignored, err))
        return false;
    if (!memory_read(memory, regs.rbx, &frame, sizeof frame) ||
        !memory_read(memory, span + AT_DATA, call->data, call->data_size))
        return error_set(err, "pid %d has ended", attempt->access.process->pid);
    call->result = frame.result;
    return true;
}

static bool try_thread(void *context, struct error *err)
{
    struct attempt *attempt = context;
    scoped_stop struct stop stop = {0};
    if (!stop_one(&stop, attempt->access.process, attempt->tid, err))
        return false;
    struct stopped_thread *thread = &stop.threads.items[0];
    struct backtrace trace;
    backtrace_take(attempt->backtracer, thread, &trace);
    if (!thread->regs.fs_base || !safe_point_holds(attempt->modules, &attempt->maps, thread, &trace))
        return error_again(err, "thread %d is at no safe point", thread->tid);
    scoped_remote struct remote remote = {0};
    uint64_t span = 0;
    if (!remote_begin(&remote, &attempt->access, &stop, thread, &attempt->plan, err))
        return false;
    bool ok = map_span(&remote, &span, err) && run_in_span(attempt, &remote, span, err);
    if (span && remote.thread)
        remote_unmap(&remote, span, CALL_SPAN_BYTES, &(struct error){0});
    return ok;
}

// False, with the list as it was, if no thread has the name.
static bool keep_named(const struct process *process, const char *name, pid_list *tids)
{
    size_t kept = 0;
    struct process_stat stat;
    vec_each (tid, tids)
        if (name && thread_stat(process, *tid, &stat) && strcmp(stat.name, name) == 0)
            tids->items[kept++] = *tid;
    tids->count = kept ?: tids->count;
    return kept;
}

// Idle threads are the likeliest, and each is tried once: a stop restarts some timeouts. A thread that is
// blocked in anything else is never stopped. Running ones are tried until one is caught in the open.
static void list_candidates(const struct process *process, const char *name, bool idle_too,
                            pid_list *candidates)
{
    scoped_vec pid_list tids = {0}, running = {0};
    process_threads(process, &tids);
    bool named = keep_named(process, name, &tids);
    struct blocked_call blocked;
    vec_each (tid, &tids) {
        if (!thread_blocked_call(process, *tid, &blocked))
            vec_push(&running, *tid);
        else if (idle_too && safe_point_is_idle(&blocked))
            vec_push(candidates, *tid);
    }
    for (size_t i = 0; !named && i < running.count; i++)
        vec_push(candidates, running.items[i]);
}

static bool try_threads(struct attempt *attempt, struct error *err)
{
    const struct process *process = attempt->access.process;
    uint64_t deadline = clock_now_ms() + SAFE_POINT_PATIENCE_MS, idle_again = 0;
    while (clock_now_ms() < deadline && !process_has_ended(process)) {
        scoped_vec pid_list candidates = {0};
        bool idle_too = clock_now_ms() >= idle_again;
        list_candidates(process, attempt->call->thread_name, idle_too, &candidates);
        idle_again = idle_too ? clock_now_ms() + SAFE_POINT_PATIENCE_MS / 6 : idle_again;
        vec_each (tid, &candidates) {
            attempt->tid = *tid;
            if (tracer_run(try_thread, attempt, err))
                return true;
            if (err->kind != ERROR_AGAIN)
                return false;
        }
        if (!progress_step("waiting for a safe point", 0, 0))
            return error_set(err, "cancelled");
        clock_sleep_us(candidates.count ? 100 : 5000);
    }
    return error_set(err,
                     "no thread of pid %d came to a safe point, outside the allocator, the loader and signal "
                     "handlers, within %d s; try again",
                     process->pid, SAFE_POINT_PATIENCE_MS / 1000);
}

bool call_function(struct modules *modules, struct call *call, struct error *err)
{
    struct process_stat stat;
    if (call->data_size > CALL_DATA_MAX)
        return error_set(err, "a call can carry at most %d bytes", CALL_DATA_MAX);
    if (process_stat(modules->process, &stat) && stat.state == 'T')
        return error_set(err, "pid %d is stopped, and a stopped thread may hold a lock; continue it first",
                         modules->process->pid);
    struct attempt attempt = {
        .modules = modules, .access.memory = {-1}, .backtracer = backtracer_create(), .call = call};
    remote_memory_plan(&attempt.plan);
    for (size_t i = 0; call->makes && i < call->makes->calls.count; i++)
        vec_push(&attempt.plan.calls, call->makes->calls.items[i]);
    bool ok = modules_refresh(modules, err) && maps_read(&attempt.maps, modules->process, err) &&
              remote_access_init(&attempt.access, modules, call->ignore_seccomp, err);
    attempt.errno_location = modules_lookup(modules, "__errno_location");
    ok = ok && try_threads(&attempt, err);
    vec_deinit(&attempt.plan.calls);
    backtracer_destroy(attempt.backtracer);
    remote_access_deinit(&attempt.access);
    maps_deinit(&attempt.maps);
    return ok;
}
