#include "pages/cow.h"

#include "base/clock.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define ROUND_MS 10
#define INVENTORY_MIN_MS 250
#define INVENTORY_REST 50 // between inventories, wait this many times as long as one took

struct cow {
    pthread_t thread;
    atomic_bool running;
    bool joined;
    pthread_mutex_t lock; // for the rest
    struct copies copies;
    uint64_t lost_faults, inventory_due_ms;
    bool sees_kernel, refused, finished;
};

static void reconcile(struct cow *cow)
{
    uint64_t began_ms = clock_now_ms();
    if (!copies_reconcile(&cow->copies))
        cow->running = false;
    cow->inventory_due_ms = began_ms + MAX(INVENTORY_MIN_MS, INVENTORY_REST * (clock_now_ms() - began_ms));
}

static void count_lost(struct cow *cow)
{
    if (cow->copies.faults)
        cow->lost_faults = faults_lost(cow->copies.faults);
}

// With frame numbers and events an inventory is needed only when someone asks. Without either, what we know
// of the pages has to be kept fresh.
static void work(struct cow *cow)
{
    struct copies *copies = &cow->copies;
    if (memory_is_gone(&copies->modules.memory))
        cow->running = false;
    else if ((!copies->exact || !copies->faults) && clock_now_ms() >= cow->inventory_due_ms)
        reconcile(cow);
    else
        copies_advance(copies);
}

static void *follow(void *context)
{
    struct cow *cow = context;
    struct pollfd ready = {.fd = cow->refused ? -1 : faults_fd(cow->copies.faults), .events = POLLIN};
    while (cow->running) {
        poll(&ready, 1, ROUND_MS);
        pthread_mutex_lock(&cow->lock);
        work(cow);
        pthread_mutex_unlock(&cow->lock);
    }
    pthread_mutex_lock(&cow->lock);
    reconcile(cow);
    count_lost(cow);
    copies_finish(&cow->copies);
    cow->finished = true;
    pthread_mutex_unlock(&cow->lock);
    return NULL;
}

// Signals are for the main thread.
static int start_thread(struct cow *cow)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&cow->thread, NULL, follow, cow);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

struct cow *cow_start(const struct process *process, struct error *err)
{
    scoped_free struct cow *cow = xmalloc(sizeof *cow);
    *cow = (struct cow){.running = true,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .inventory_due_ms = clock_now_ms() + INVENTORY_MIN_MS};
    if (!copies_init(&cow->copies, process, err))
        return NULL;
    cow->refused = !cow->copies.faults;
    cow->sees_kernel = !cow->refused && faults_see_kernel(cow->copies.faults);
    int failure = start_thread(cow);
    if (!failure)
        return TAKE(cow);
    copies_deinit(&cow->copies);
    error_set(err, "cannot start a thread: %s", strerror(failure));
    return NULL;
}

void cow_read(struct cow *cow, struct cow_stats *stats)
{
    pthread_mutex_lock(&cow->lock);
    if (!cow->finished)
        reconcile(cow);
    count_lost(cow);
    *stats = (struct cow_stats){
        .lost_faults = cow->lost_faults,
        .exact = cow->copies.exact,
        .sees_kernel = cow->sees_kernel,
        .refusal = cow_refusal(cow),
    };
    map_each (entry, &cow->copies.sites) {
        const struct copy_site *site = entry->value;
        if (site->bytes)
            vec_push(&stats->sites, (struct cow_total){.site = site, .bytes = site->bytes});
    }
    vec_each (item, &cow->copies.unattributed)
        vec_push(&stats->unattributed, *item);
    pthread_mutex_unlock(&cow->lock);
}

void cow_stats_deinit(struct cow_stats *stats)
{
    vec_deinit(&stats->sites);
    vec_deinit(&stats->unattributed);
}

void cow_stop(struct cow *cow)
{
    cow->running = false;
    if (!cow->joined)
        pthread_join(cow->thread, NULL);
    cow->joined = true;
}

const struct error *cow_refusal(const struct cow *cow)
{
    return cow->refused ? &cow->copies.refusal : NULL;
}

void cow_destroy(struct cow *cow)
{
    if (!cow)
        return;
    cow_stop(cow);
    copies_deinit(&cow->copies);
    free(cow);
}
