#include "memory/read_ahead.h"

#include "base/clock.h"

#include <pthread.h>
#include <signal.h>

#define WINDOWS_A_QUESTION 16
#define REST_MS 20

struct slot {
    struct window_buffer buffer;
    bool filling;
};

// The windows from `next` to `claimed` are in the ring, each in the slot that its address gives. Only the
// caller's thread changes `next` and `end`.
struct read_ahead {
    struct read_ahead_terms terms;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_filled, is_ending;
    uint64_t next, claimed, end;
    bool ending;
    struct slot slots[READ_AHEAD_WINDOWS];
};

static struct slot *slot_at(struct read_ahead *ahead, uint64_t address)
{
    return &ahead->slots[address / WINDOW_BYTES % READ_AHEAD_WINDOWS];
}

static size_t windows_claimed(const struct read_ahead *ahead)
{
    return (ahead->claimed - ahead->next) / WINDOW_BYTES;
}

static bool can_claim(const struct read_ahead *ahead)
{
    return ahead->claimed + WINDOW_BYTES <= ahead->end && windows_claimed(ahead) < READ_AHEAD_WINDOWS;
}

// For either thread. It lets go of the lock meanwhile.
static void fill_one(struct read_ahead *ahead)
{
    uint64_t address = ahead->claimed;
    struct slot *slot = slot_at(ahead, address);
    ahead->claimed += WINDOW_BYTES;
    slot->filling = true;
    pthread_mutex_unlock(&ahead->lock);
    window_fill(&slot->buffer, ahead->terms.memory, address, PRESENCE_UNITS, ahead->terms.avoids_swap);
    pthread_mutex_lock(&ahead->lock);
    slot->filling = false;
    pthread_cond_signal(&ahead->has_filled);
}

static bool ask_or_rest(struct read_ahead *ahead)
{
    pthread_mutex_unlock(&ahead->lock);
    bool may_run = ahead->terms.may_run(ahead->terms.context);
    pthread_mutex_lock(&ahead->lock);
    uint64_t until = clock_now_ns() + REST_MS * NS_PER_MS;
    if (!may_run && !ahead->ending)
        pthread_cond_timedwait(
            &ahead->is_ending, &ahead->lock,
            &(struct timespec){.tv_sec = (time_t)(until / NS_PER_S), .tv_nsec = (long)(until % NS_PER_S)});
    if (!may_run && !ahead->ending) // the stream may have been abandoned meanwhile
        pthread_cond_wait(&ahead->has_room, &ahead->lock);
    return may_run;
}

static void *run(void *argument)
{
    struct read_ahead *ahead = argument;
    pthread_mutex_lock(&ahead->lock);
    for (unsigned allowed = 0; !ahead->ending;) {
        if (!can_claim(ahead)) {
            pthread_cond_wait(&ahead->has_room, &ahead->lock);
        } else if (!allowed) {
            allowed = ask_or_rest(ahead) ? WINDOWS_A_QUESTION : 0;
        } else {
            fill_one(ahead);
            allowed--;
        }
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

static void release(struct read_ahead *ahead)
{
    for (size_t i = 0; i < READ_AHEAD_WINDOWS; i++)
        free(ahead->slots[i].buffer.words);
    pthread_cond_destroy(&ahead->has_room);
    pthread_cond_destroy(&ahead->has_filled);
    pthread_cond_destroy(&ahead->is_ending);
    pthread_mutex_destroy(&ahead->lock);
    free(ahead);
}

struct read_ahead *read_ahead_create(struct read_ahead_terms terms)
{
    struct read_ahead *ahead = xmalloc(sizeof *ahead);
    *ahead = (struct read_ahead){.terms = terms,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .has_room = PTHREAD_COND_INITIALIZER,
                                 .has_filled = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < READ_AHEAD_WINDOWS; i++)
        ahead->slots[i].buffer = window_create();
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ahead->is_ending, &monotonic);
    pthread_condattr_destroy(&monotonic);
    // A signal that a tracer job is holding back must not be delivered here.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = pthread_create(&ahead->thread, NULL, run, ahead);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return ahead;
    release(ahead);
    return NULL;
}

void read_ahead_destroy(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->ending = true;
    pthread_cond_signal(&ahead->has_room);
    pthread_cond_signal(&ahead->is_ending);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    release(ahead);
}

void read_ahead_aim(struct read_ahead *ahead, struct range range)
{
    if (!ahead->end && !range.end)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->end = 0;
    for (struct slot *slot = ahead->slots; slot < ahead->slots + READ_AHEAD_WINDOWS; slot++)
        while (slot->filling)
            pthread_cond_wait(&ahead->has_filled, &ahead->lock);
    ahead->next = ahead->claimed = range.start;
    ahead->end = range.end;
    if (can_claim(ahead))
        pthread_cond_signal(&ahead->has_room);
    pthread_mutex_unlock(&ahead->lock);
}

bool read_ahead_expects(const struct read_ahead *ahead, uint64_t address)
{
    return address == ahead->next && address + WINDOW_BYTES <= ahead->end;
}

// Where reading is the slower half, the caller reads later windows while it waits.
bool read_ahead_take(struct read_ahead *ahead, struct window_buffer *buffer)
{
    pthread_mutex_lock(&ahead->lock);
    struct slot *slot = slot_at(ahead, ahead->next);
    bool claimed = windows_claimed(ahead);
    while (claimed && slot->filling) {
        if (can_claim(ahead))
            fill_one(ahead);
        else
            pthread_cond_wait(&ahead->has_filled, &ahead->lock);
    }
    if (claimed) {
        struct window_buffer used = *buffer;
        *buffer = slot->buffer;
        slot->buffer = used;
    }
    ahead->next += WINDOW_BYTES;
    ahead->claimed = MAX(ahead->claimed, ahead->next);
    if (windows_claimed(ahead) <= READ_AHEAD_WINDOWS / 2) // waking it costs as much as reading a few pages
        pthread_cond_signal(&ahead->has_room);
    pthread_mutex_unlock(&ahead->lock);
    return claimed;
}
