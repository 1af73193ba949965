// Classes, vtables and addresses from a walk are used after the world has started again, when another thread
// may be unloading their domain.
#include "mono/library/library.h"

#include <poll.h>
#include <unistd.h>

#define WAIT_MS 10000

// Exported, but in no installed header.
void *mono_threads_enter_gc_safe_region(void **stack_data);
void mono_threads_exit_gc_safe_region(void *cookie, void **stack_data);
void *mono_threads_enter_gc_unsafe_region(void **stack_data);
void mono_threads_exit_gc_unsafe_region(void *cookie, void **stack_data);

static _Atomic uint64_t begun, ended;
static uint64_t ended_at_mark;
static _Atomic pid_t guarded_process; // a forked child has no job to wait for

// The job may need a collection to end, so this thread must not hold one up.
static void await_job(void)
{
    void *outer[2] = {0}, *inner[2] = {0};
    void *unsafe = mono_threads_enter_gc_unsafe_region(outer);
    void *safe = mono_threads_enter_gc_safe_region(inner);
    for (int waited_ms = 0; guarded_process && waited_ms < WAIT_MS; waited_ms++)
        poll(NULL, 0, 1);
    mono_threads_exit_gc_safe_region(safe, inner);
    mono_threads_exit_gc_unsafe_region(unsafe, outer);
}

static void on_unloading(MonoProfiler *unused, MonoDomain *domain)
{
    (void)unused, (void)domain;
    begun++;
    if (guarded_process == getpid())
        await_job();
}

static void on_unloaded(MonoProfiler *unused, MonoDomain *domain)
{
    (void)unused, (void)domain;
    if (ended < begun) // else it began before we were loaded
        ended++;
}

void unloading_listen(void)
{
    mono_profiler_set_domain_unloaded_callback(profiler, on_unloaded);
    mono_profiler_set_domain_unloading_callback(profiler, on_unloading);
}

void unloading_mark(void)
{
    ended_at_mark = ended;
}

void unloading_guard(void (*job)(void *context), void *context)
{
    guarded_process = getpid();
    if (begun == ended_at_mark)
        job(context);
    else
        answer_fail("Mono unloaded a domain while its heap was being read; try again");
    guarded_process = 0;
}
