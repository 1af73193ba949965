// The inspector's questions. Each gets a thread of its own: only one that is attached to Mono may collect,
// and one that stays attached and waits would hold up every collection.
#include "mono/library/library.h"

#include <mono/metadata/threads.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define STACK_BYTES (1 << 20)

static struct board_request current;

static void answer_collect(const struct board_request *request)
{
    (void)request;
    mono_gc_collect(mono_gc_max_generation());
}

static void (*const answerers[])(const struct board_request *request) = {
    [ASK_COLLECT] = answer_collect, [ASK_TYPES] = answer_types,         [ASK_INSTANCES] = answer_instances,
    [ASK_FIELDS] = answer_fields,   [ASK_REFERRERS] = answer_referrers, [ASK_ROOTS] = answer_roots,
};

// It starts with every signal blocked. Those that are meant for the program stay so.
static void admit_signals_of_mono(void)
{
    static const int fixed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPWR, SIGXCPU};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        sigaddset(&set, fixed[i]);
    struct sigaction action;
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; signal++)
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            sigaddset(&set, signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void finish_work(void)
{
    uint64_t serial = current.serial;
    PUBLISH(board->head.busy, 0);
    PUBLISH(board->head.answer.serial, serial);
}

static void *work(void *unused)
{
    in_library = true;
    admit_signals_of_mono();
    MonoThread *thread = mono_thread_attach(mono_get_root_domain());
    answerers[current.question](&current);
    mono_thread_detach(thread);
    finish_work();
    return unused;
}

static bool start_work(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(&thread, &attributes, work, NULL) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

// Starting a thread takes locks of libc's. A collection may have suspended their holder, and then waits for
// the borrowed thread, whose signals are blocked. So the two take turns, and any thread can be borrowed. A
// collection that began before we were loaded takes none: until the next, the inspector goes by its gate.
enum turn {
    NOBODY,
    BORROWED_THREAD,
    COLLECTOR,
    COLLECTOR_THEN_WORK,
};

static enum turn turn;
static pid_t asked_process; // a forked child has no borrowed thread to wait for

static bool pass_turn(enum turn from, enum turn to)
{
    return __sync_bool_compare_and_swap(&turn, from, to);
}

void request_before_stop(void)
{
    while (!pass_turn(NOBODY, COLLECTOR) && __atomic_load_n(&turn, __ATOMIC_ACQUIRE) <= BORROWED_THREAD)
        if (asked_process == getpid())
            poll(NULL, 0, 1);
        else
            pass_turn(BORROWED_THREAD, NOBODY);
    PUBLISH(board->head.takes_turns, 1);
}

void request_after_stop(void)
{
    if (pass_turn(COLLECTOR, NOBODY) || !pass_turn(COLLECTOR_THEN_WORK, NOBODY) || start_work())
        return;
    answer_fail("Mono has no room for another thread; raise its limits");
    finish_work();
}

static bool start_now_or_later(void)
{
    asked_process = getpid();
    while (!pass_turn(NOBODY, BORROWED_THREAD))
        if (pass_turn(COLLECTOR, COLLECTOR_THEN_WORK))
            return true;
    bool started = start_work();
    if (!started)
        board->head.busy = 0;
    pass_turn(BORROWED_THREAD, NOBODY);
    return started;
}

int meminspect_mono_ask(const struct board_request *request)
{
    if (!board || request->question >= sizeof answerers / sizeof *answerers)
        return BOARD_UNSUPPORTED;
    if (mono_runtime_is_shutting_down())
        return BOARD_ENDING;
    if (__atomic_exchange_n(&board->head.busy, 1, __ATOMIC_ACQUIRE))
        return BOARD_BUSY;
    current = *request;
    current.limit = request->limit < BOARD_OBJECTS_MAX ? request->limit : BOARD_OBJECTS_MAX;
    board->head.answer = (struct board_answer){0};
    return start_now_or_later() ? BOARD_ACCEPTED : BOARD_NO_ROOM;
}
