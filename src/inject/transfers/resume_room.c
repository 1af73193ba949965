#include "inject/transfers/resume_room.h"

#include "arch/resume_stub.h"
#include "inject/padding.h"
#include "inject/transfers/spare_frames.h"

#include <fcntl.h>
#include <string.h>

#define DESCRIPTOR_BYTES_MAX 4096 // of a thread, in any libc

static bool accepts_short_counts;

void resume_room_accept_short_counts(void)
{
    accepts_short_counts = true;
}

bool resume_room_accepts_short_counts(void)
{
    return accepts_short_counts;
}

// These import pthread_cancel only to learn whether the program has threads, or to pass it on.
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
    struct process_stat stat;
    struct memory memory;
    if (room->modules)
        return;
    room->modules = xcalloc(1, sizeof *room->modules);
    if (!maps_read(&room->maps, process, ERROR_LOGGED) ||
        !memory_open(&memory, process, O_RDONLY, ERROR_LOGGED) ||
        !modules_init_on(room->modules, memory, &room->maps, ERROR_LOGGED)) {
        free(TAKE(room->modules));
        return;
    }
    room->stub = padding_for_resume(room->modules);
    room->libc = modules_named(room->modules, "libc.so") ?: modules_named(room->modules, "ld-musl");
    room->cancels = !(process_stat(process, &stat) && stat.threads == 1) && cancels_threads(room->modules);
    if (room->cancels && cancels_anywhere(room->libc))
        room->unwinder = unwinder_create(room->modules);
}

void resume_room_deinit(struct resume_room *room)
{
    unwinder_destroy(room->unwinder);
    if (room->modules)
        modules_deinit(room->modules);
    free(room->modules);
    maps_deinit(&room->maps);
    vec_deinit(&room->asleep);
    vec_deinit(&room->promised);
    *room = (struct resume_room){0};
}

// A cancellation unwinds from wherever the thread is, and ends at the stub, which has no unwind data. The
// handlers of pthread_cleanup_push() in C still run, but no destructor does.
static bool breaks_cancellation(const struct resume_room *room, const struct stopped_thread *thread)
{
    struct backtrace trace;
    // Only libc has cancellation points.
    if (!room->cancels ||
        (room->libc && modules_at(room->modules, registers_pc(&thread->regs)) != room->libc))
        return false;
    if (!room->unwinder)
        return true;
    backtrace_take(room->unwinder, thread, &trace);
    return trace.has_cleanups || !trace.complete;
}

// The running goroutine's record starts with the bounds of its stack. Returns the lower one; 0 if the thread
// runs no goroutine.
static uint64_t goroutine_floor(const struct resume_room *room, const struct registers *regs)
{
    uint64_t bounds[2];
    const struct mapping *mapping = maps_find(&room->maps, registers_goroutine(regs));
    if (!mapping || mapping->inode ||
        !memory_read(&room->modules->memory, registers_goroutine(regs), bounds, sizeof bounds))
        return 0;
    uint64_t size = bounds[1] - bounds[0];
    return bounds[0] < registers_sp(regs) && registers_sp(regs) < bounds[1] && !(size & (size - 1))
               ? bounds[0]
               : 0;
}

// libc puts a thread's descriptor, which starts with its own address, at the top of its stack.
static bool is_own_stack(const struct memory *memory, const struct mapping *stack,
                         const struct registers *regs, bool blocked)
{
    uint64_t words[DESCRIPTOR_BYTES_MAX / sizeof(uint64_t)];
    uint64_t start = blocked ? stack->end - sizeof words : registers_thread_pointer(regs);
    size_t count = blocked ? COUNT_OF(words) : 1;
    if (strcmp(stack->path, "[stack]") == 0)
        return true;
    if (CPU_TLS_IS_ABOVE && !blocked)
        return start < stack->end && start > registers_sp(regs);
    if (start >= stack->end || !memory_read(memory, start, words, count * sizeof *words))
        return false;
    for (size_t i = 0; i < count; i++)
        if (words[i] == start + i * sizeof *words && words[i] > registers_sp(regs))
            return true;
    return false;
}

// Coroutines' stacks lie side by side, with no guard. One that calls libc has to leave it far more room than
// we take, and Go keeps about 550 bytes free below a system call.
bool resume_room_on_stack(const struct resume_room *room, const struct stopped_thread *thread, bool blocked,
                          uint64_t frame)
{
    if (!room->modules)
        return false;
    const struct registers *regs = &thread->regs;
    const struct mapping *stack = maps_find(&room->maps, registers_sp(regs));
    struct module *caller = modules_at(room->modules, registers_pc(regs));
    if (!stack || frame < stack->start)
        return false;
    if ((caller && caller == room->libc) || is_own_stack(&room->modules->memory, stack, regs, blocked))
        return true;
    if (blocked)
        return caller && module_section(caller, ".gopclntab", &(uint64_t){0}, &(uint64_t){0});
    uint64_t floor = goroutine_floor(room, regs);
    return floor && frame >= floor;
}

uint64_t resume_room_spare_frame(struct resume_room *room, const struct stopped_thread *thread, bool blocked)
{
    scoped_vec word_vector places = {0};
    size_t index = 0;
    if (room->modules)
        spare_frames_find(room->modules, &room->maps, &places);
    while (blocked && index < room->promised.count && room->promised.items[index] != thread->tid)
        index++;
    if (index >= places.count)
        return 0;
    if (blocked && index == room->promised.count)
        vec_push(&room->promised, thread->tid);
    return places.items[index];
}

const char *resume_room_obstacle(const struct resume_room *room, const struct stopped_thread *thread,
                                 bool blocked)
{
    if (!room->stub)
        return "its code has no padding for our stub";
    if (!resume_stub_can_return(&room->modules->memory, registers_pc(&thread->regs)))
        return "its code leaves our stub no register to return by";
    // Once the call is cut, a short count is certain and a cancellation of just this call is not.
    return (blocked || accepts_short_counts) && breaks_cancellation(room, thread)
               ? "the program may cancel the thread"
               : NULL;
}
