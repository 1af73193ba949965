// Collections and resizes. Mono calls this with its collector's lock held, so on one thread at a time.
#include "mono/library/library.h"

#include <stdlib.h>
#include <time.h>

#define RESIZE_LEAST_BYTES \
    (256 << 10)       // the size includes the collector's tables, which always change a little
#define PENDING_MAX 8 // one stop of the world can hold several collections

static struct shared_event pending[PENDING_MAX];
static size_t pending_count;
static uint64_t stopped_ns;
static bool major_ended;
static int64_t noted_size;
static uint64_t ended_count, major_events;

static __thread void (*waiting_job)(void *context) __attribute__((tls_model("initial-exec")));
static void *waiting_context;

static int64_t live(uint64_t allocated, uint64_t dead)
{
    return shared->head.counting ? (int64_t)(allocated - dead) : SHARED_UNKNOWN;
}

static int64_t live_bytes(void)
{
    return live(shared->head.bytes, shared->head.dead_bytes);
}

static int64_t live_objects(void)
{
    return live(shared->head.objects, shared->head.dead_objects);
}

static void publish(struct shared_event event)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event.time_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    struct shared_header *head = &shared->head;
    shared->events[head->events % SHARED_EVENTS] = event;
    ++*(event.kind == SHARED_RESIZE ? &head->resizes : &head->collections);
    PUBLISH(head->events, head->events + 1);
}

void collections_take_size(void)
{
    noted_size = mono_gc_get_heap_size();
    shared->head.heap_bytes = (uint64_t)noted_size;
}

// Mono's own resize event comes with every collection, changed or not.
static void notice_resize(void)
{
    int64_t size = mono_gc_get_heap_size();
    shared->head.heap_bytes = (uint64_t)size;
    if (labs(size - noted_size) < RESIZE_LEAST_BYTES)
        return;
    if (noted_size)
        publish((struct shared_event){.kind = SHARED_RESIZE,
                                      .before_bytes = noted_size,
                                      .after_bytes = size,
                                      .live_bytes = live_bytes()});
    noted_size = size;
}

static void collection_ended(bool major)
{
    struct shared_event event = {.kind = major ? SHARED_MAJOR : SHARED_MINOR,
                                 .pause_ns = SHARED_UNKNOWN,
                                 .before_bytes = live_bytes(),
                                 .before_objects = live_objects(),
                                 .heap_bytes = (int64_t)shared->head.heap_bytes};
    lives_review(major);
    event.after_bytes = live_bytes();
    event.after_objects = live_objects();
    major_ended = major;
    if (pending_count < PENDING_MAX)
        pending[pending_count++] = event;
}

void collections_note_census(uint64_t objects, uint64_t bytes)
{
    if (pending_count && !shared->head.counting) {
        pending[pending_count - 1].after_objects = (int64_t)objects;
        pending[pending_count - 1].after_bytes = (int64_t)bytes;
    }
}

static void world_starts(void)
{
    if (waiting_job && major_ended) {
        waiting_job(waiting_context);
        waiting_job = NULL;
    }
    if (pending_count)
        pending[pending_count - 1].pause_ns = (int64_t)(now_ns() - stopped_ns);
    for (size_t i = 0; i < pending_count; i++)
        publish(pending[i]);
    notice_resize();
}

static void on_event(MonoProfiler *unused, MonoProfilerGCEvent event, uint32_t generation, mono_bool serial)
{
    (void)unused, (void)serial;
    static bool listening; // for the whole of one stop
    ended_count += event == MONO_GC_EVENT_END;
    if (generation > 0 && (event == MONO_GC_EVENT_START || event == MONO_GC_EVENT_END))
        ADD(major_events, 1);
    if (event == MONO_GC_EVENT_POST_START_WORLD_UNLOCKED)
        turns_after_stop();
    if (event == MONO_GC_EVENT_PRE_STOP_WORLD) {
        turns_before_stop();
        listening = shared->head.listening || waiting_job;
        stopped_ns = now_ns();
        pending_count = 0;
        major_ended = false;
    }
    if (listening && event == MONO_GC_EVENT_POST_STOP_WORLD)
        notice_resize();
    else if (listening && event == MONO_GC_EVENT_END)
        collection_ended(generation > 0);
    else if (listening && event == MONO_GC_EVENT_PRE_START_WORLD)
        world_starts();
    else if (event == MONO_GC_EVENT_END)
        lives_review(generation > 0);
}

uint64_t collections_ended(void)
{
    return ended_count;
}

uint64_t collections_major_events(void)
{
    return __atomic_load_n(&major_events, __ATOMIC_SEQ_CST);
}

void collections_listen(void)
{
    mono_profiler_set_gc_event_callback(profiler, on_event);
}

bool collect_then(void (*job)(void *context), void *context)
{
    waiting_context = context;
    waiting_job = job;
    mono_gc_collect(mono_gc_max_generation());
    bool done = !waiting_job;
    waiting_job = NULL;
    if (!done)
        answer_fail("Mono did not collect when asked; is it run with a collector that never does?");
    return done;
}
