// Starting a thread takes locks of libc's. A collection may have suspended their holder, and then waits for
// the borrowed thread, whose signals are blocked. So the two take turns, and any thread can be borrowed. A
// collection that began before we were loaded does not take part, so until the next one the inspector borrows
// only the threads that gate.c admits.
#include "mono/library/library.h"

#include <poll.h>
#include <unistd.h>

enum turn {
    NOBODY,
    BORROWED_THREAD,
    COLLECTOR,
    COLLECTOR_THEN_JOB,
};

static enum turn turn;
static void (*waiting_job)(void);
static pid_t asked_process; // a forked child has no borrowed thread to wait for

static bool pass_turn(enum turn from, enum turn to)
{
    return __sync_bool_compare_and_swap(&turn, from, to);
}

void turns_before_stop(void)
{
    while (!pass_turn(NOBODY, COLLECTOR) && __atomic_load_n(&turn, __ATOMIC_ACQUIRE) <= BORROWED_THREAD)
        if (asked_process == getpid())
            poll(NULL, 0, 1);
        else
            pass_turn(BORROWED_THREAD, NOBODY);
    PUBLISH(shared->head.takes_turns, 1);
}

void turns_after_stop(void)
{
    if (!pass_turn(COLLECTOR, NOBODY) && pass_turn(COLLECTOR_THEN_JOB, NOBODY))
        waiting_job();
}

void turns_run(void (*job)(void))
{
    asked_process = getpid();
    waiting_job = job;
    while (!pass_turn(NOBODY, BORROWED_THREAD))
        if (pass_turn(COLLECTOR, COLLECTOR_THEN_JOB))
            return;
    job();
    pass_turn(BORROWED_THREAD, NOBODY);
}
