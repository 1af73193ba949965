#include "inject/resume_room.h"

#include "inject/padding.h"

#include <string.h>

// These name the function only to learn whether the program has threads, or to pass it on.
static bool is_runtime_library(const struct modules *modules, const struct module *module)
{
    static const char *const names[] = {"libc.so", "libpthread", "libgcc_s", "libstdc++"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (module == modules_named(modules, names[i]))
            return true;
    return false;
}

static bool cancels_threads(const struct modules *modules)
{
    vec_each (module, &modules->loaded)
        if (!is_runtime_library(modules, *module) &&
            (module_imports(*module, "pthread_cancel") ||
             ((*module)->executable && module_lookup(*module, "pthread_cancel"))))
            return true;
    return false;
}

// glibc 2.41, which added sched_setattr(), and musl cancel a thread only if it is at their own system call
// instruction. In the stub it would wait on.
static bool cancels_anywhere(struct module *libc)
{
    return libc && module_lookup(libc, "gnu_get_libc_version") && !module_lookup(libc, "sched_setattr");
}

void resume_room_look_up(struct resume_room *room, const struct process *process)
{
    struct error ignored;
    if (room->modules)
        return;
    room->modules = xcalloc(1, sizeof *room->modules);
    if (!modules_init(room->modules, process, &ignored) || !maps_read(&room->maps, process, &ignored))
        return;
    scoped_free char *status = process_read_file(process, "status");
    room->stub = padding_for_resume(room->modules);
    room->libc = modules_named(room->modules, "libc.so") ?: modules_named(room->modules, "ld-musl");
    if (strtol(status_field(status, "Threads") ?: "", NULL, 10) == 1 || !cancels_threads(room->modules))
        return;
    if (cancels_anywhere(room->libc))
        room->backtracer = backtracer_create(room->modules);
    else
        room->stub = 0;
}

void resume_room_deinit(struct resume_room *room)
{
    if (room->backtracer)
        backtracer_destroy(room->backtracer);
    if (room->modules)
        modules_deinit(room->modules);
    free(room->modules);
    maps_deinit(&room->maps);
    *room = (struct resume_room){0};
}

// A cancellation unwinds from wherever the thread is, and ends at the stub, which has no unwind data. The
// handlers of pthread_cleanup_push() in C still run, but no destructor does.
static bool could_skip_cleanups(const struct resume_room *room, const struct stopped_thread *thread)
{
    struct backtrace trace = {0};
    if (room->backtracer)
        backtrace_take(room->backtracer, thread, &trace);
    return trace.has_cleanups;
}

// Go keeps the running goroutine in r14, and its record starts with the bounds of its stack. 0 if it is none.
static uint64_t goroutine_floor(const struct resume_room *room, const struct memory *memory,
                                const struct user_regs_struct *regs)
{
    uint64_t bounds[2];
    const struct mapping *mapping = maps_find(&room->maps, regs->r14);
    if (!mapping || mapping->inode || !memory_read(memory, regs->r14, bounds, sizeof bounds))
        return 0;
    uint64_t size = bounds[1] - bounds[0];
    return bounds[0] < regs->rsp && regs->rsp < bounds[1] && !(size & (size - 1)) ? bounds[0] : 0;
}

// libc puts a thread's descriptor, which starts with its own address, at the top of its stack.
static bool is_own_stack(const struct memory *memory, const struct mapping *stack,
                         const struct user_regs_struct *regs)
{
    uint64_t self = 0;
    return strcmp(stack->path, "[stack]") == 0 ||
           (regs->rsp < regs->fs_base && regs->fs_base < stack->end &&
            memory_read(memory, regs->fs_base, &self, sizeof self) && self == regs->fs_base);
}

// Coroutines' stacks lie side by side, with no guard. One that calls libc has to leave it far more room than
// we take.
bool resume_room_allows(const struct resume_room *room, const struct stopped_thread *thread,
                        const struct user_regs_struct *regs, uint64_t frame)
{
    const struct memory *memory = &room->modules->memory;
    const struct mapping *stack = maps_find(&room->maps, regs->rsp);
    if (!room->stub || !stack || frame < stack->start || could_skip_cleanups(room, thread))
        return false;
    if ((room->libc && modules_at(room->modules, regs->rip) == room->libc) ||
        is_own_stack(memory, stack, regs))
        return true;
    uint64_t floor = goroutine_floor(room, memory, regs);
    return floor && frame >= floor;
}
