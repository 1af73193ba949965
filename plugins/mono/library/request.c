// The inspector's requests. Each gets a thread of its own: only one that is attached to Mono may collect,
// and one that stays attached and waits would hold up every collection.
#include "mono/library/library.h"

#include <mono/metadata/threads.h>
#include <pthread.h>
#include <signal.h>

#define STACK_BYTES (1 << 20)

static struct shared_request current;

static void answer_collect(const struct shared_request *request)
{
    (void)request;
    mono_gc_collect(mono_gc_max_generation());
}

static void (*const answerers[])(const struct shared_request *request) = {
    [ASK_COLLECT] = answer_collect,   [ASK_TYPES] = answer_types, [ASK_INSTANCES] = answer_instances,
    [ASK_FIELDS] = answer_fields,     [ASK_GRAPH] = answer_graph, [ASK_STATICS] = answer_statics,
    [ASK_IDENTIFY] = answer_identify,
};

// The worker starts with every signal blocked. Unblock only those that Mono itself uses.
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
    PUBLISH(shared->head.busy, 0);
    PUBLISH(shared->head.answer.serial, serial);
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

static void start_work(void)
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
    if (started)
        return;
    answer_fail("Mono has no room for another thread; raise its limits");
    finish_work();
}

int meminspect_mono_ask(const struct shared_request *request)
{
    if (!shared || request->question >= sizeof answerers / sizeof *answerers)
        return SHARED_UNSUPPORTED;
    if (mono_runtime_is_shutting_down())
        return SHARED_ENDING;
    if (__atomic_exchange_n(&shared->head.busy, 1, __ATOMIC_ACQUIRE))
        return SHARED_BUSY;
    current = *request;
    uint64_t most = request->question == ASK_STATICS ? SHARED_POINTERS : SHARED_OBJECTS_MAX;
    current.limit = request->limit < most ? request->limit : most;
    shared->head.answer = (struct shared_answer){0};
    turns_run(start_work);
    return SHARED_ACCEPTED;
}
