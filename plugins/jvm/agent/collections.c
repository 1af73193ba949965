// Collections. Their callbacks run while the world is stopped and may call nothing in the VM, so they read
// the gauges that the inspector found, and write to a ring.
#include "jvm/agent/agent.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define RING_EVENTS 2048
#define RING_MARGIN 64 // the oldest events are not read: they may be overwritten meanwhile

struct collection {
    uint64_t time_ms, pause_ns;
    struct reading before, after;
};

static struct gauge gauges[GAUGES];
static struct collection ring[RING_EVENTS], current;
static uint64_t began_ns, first_of_session;
static _Atomic uint64_t recorded, pauses;
static _Atomic bool collecting;
// Closed only after the callbacks that might use it have ended: its number could be the program's by then.
static _Atomic int wake = -1, wakers;

uint64_t now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t read_gauge(const struct gauge *gauge)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < gauge->count; i++) {
        uint64_t word = *(const volatile uint64_t *)gauge->terms[i].address;
        sum += gauge->terms[i].negative ? -word : word;
    }
    return sum;
}

// Where the VM does not count its collections, each pause is one.
static uint64_t young_collections(void)
{
    return gauges[GAUGE_YOUNG_COLLECTIONS].count ? read_gauge(&gauges[GAUGE_YOUNG_COLLECTIONS]) : pauses;
}

uint64_t collections_count(void)
{
    return young_collections() + read_gauge(&gauges[GAUGE_FULL_COLLECTIONS]);
}

static struct reading read_gauges(void)
{
    struct reading reading;
    for (unsigned i = 0; i < GAUGES; i++)
        reading.of[i] = i == GAUGE_YOUNG_COLLECTIONS ? young_collections() : read_gauge(&gauges[i]);
    return reading;
}

void JNICALL on_collection_start(jvmtiEnv *env)
{
    (void)env;
    collecting = true;
    began_ns = now_ns(CLOCK_MONOTONIC);
    current.before = read_gauges();
}

void JNICALL on_collection_finish(jvmtiEnv *env)
{
    (void)env;
    if (!collecting)
        return;
    pauses++;
    current.time_ms = now_ns(CLOCK_REALTIME) / 1000000;
    current.pause_ns = now_ns(CLOCK_MONOTONIC) - began_ns;
    current.after = read_gauges();
    ring[recorded % RING_EVENTS] = current;
    recorded++;
    collecting = false;
    wakers++;
    int fd = wake;
    if (fd >= 0)
        eventfd_write(fd, 1);
    wakers--;
}

bool collections_wait(int socket, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = socket, .events = POLLIN}, {.fd = wake, .events = POLLIN}};
    while (poll(fds, 2, timeout_ms) < 0)
        continue;
    return !fds[0].revents && (!fds[1].revents || eventfd_read(fds[1].fd, &(eventfd_t){0}) == 0);
}

static jvmtiError set_mode(jvmtiEnv *env, jvmtiEventMode mode)
{
    return JVMTI(env, SetEventNotificationMode, mode, JVMTI_EVENT_GARBAGE_COLLECTION_FINISH, NULL)
               ?: JVMTI(env, SetEventNotificationMode, mode, JVMTI_EVENT_GARBAGE_COLLECTION_START, NULL);
}

jvmtiError serve_watch_collections(struct session *session)
{
    struct packet *request = &session->request;
    for (unsigned i = 0; i < GAUGES; i++) {
        unsigned count = packet_get(request, 1);
        for (unsigned term = 0; term < count && term < GAUGE_TERMS_MAX; term++) {
            gauges[i].terms[term].address = packet_get(request, 8);
            gauges[i].terms[term].negative = packet_get(request, 1);
        }
        gauges[i].count = request->bad || count > GAUGE_TERMS_MAX ? 0 : count;
    }
    first_of_session = recorded;
    collecting = false;
    jvmtiEnv *env = events_env(session->vm);
    if (env && wake < 0)
        wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0)
        return JVMTI_ERROR_NOT_AVAILABLE;
    return set_mode(env, JVMTI_ENABLE);
}

void collections_stop(struct session *session)
{
    int fd = atomic_exchange(&wake, -1);
    if (fd < 0)
        return;
    set_mode(events_env(session->vm), JVMTI_DISABLE);
    while (wakers)
        poll(NULL, 0, 1);
    close(fd);
}

static void put_reading(struct packet *reply, const struct reading *reading)
{
    for (unsigned i = 0; i < GAUGES; i++)
        packet_put(reply, reading->of[i], 8);
}

jvmtiError serve_collections(struct session *session)
{
    struct packet *reply = &session->reply;
    uint64_t first = packet_get(&session->request, 8), end = recorded;
    struct reading now = read_gauges();
    packet_put(reply, !collecting && end == recorded, 1);
    put_reading(reply, &now);
    if (first < first_of_session || first > end)
        first = first_of_session;
    if (end - first > RING_EVENTS - RING_MARGIN)
        first = end - (RING_EVENTS - RING_MARGIN);
    packet_put(reply, first, 8);
    packet_put(reply, end - first, 4);
    for (; first < end; first++) {
        const struct collection *event = &ring[first % RING_EVENTS];
        packet_put(reply, event->time_ms, 8);
        packet_put(reply, event->pause_ns, 8);
        put_reading(reply, &event->before);
        put_reading(reply, &event->after);
    }
    return JVMTI_ERROR_NONE;
}
