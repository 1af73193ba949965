// Our library inside Mono.
//
// The collector can suspend a thread anywhere, in our callbacks and in malloc too. So nothing here takes a
// lock, and what runs while the world is stopped neither allocates nor names anything.
#pragma once

#include "mono/shared_state.h"

#include <mono/metadata/appdomain.h>
#include <mono/metadata/mono-gc.h>
#include <mono/metadata/profiler.h>
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
#define FOLLOWED_MAX 4096
#define ADD(counter, amount) __atomic_fetch_add(&(counter), (amount), __ATOMIC_RELAXED)
#define PUBLISH(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)

// common.c

extern struct shared_state *shared;
extern MonoProfilerHandle profiler;
extern __thread bool in_library
    __attribute__((tls_model("initial-exec"))); // while set, allocations are not counted

#define ZEROS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

// Not through libc's functions, where the native agent would count it as the program's.
void *map_memory(void *address, size_t size, int flags, int fd);
// Maps zeroed memory that costs nothing until it is touched. NULL on failure.
void *reserve(size_t size);
void release(void *memory, size_t size);
uint64_t now_ns(void);

static inline uint64_t mix(uint64_t seed, uint64_t word)
{
    uint64_t product = (seed ^ word) * 0x9e3779b97f4a7c15;
    return product ^ product >> 29;
}

// A walk gives the size of the slot that an object lies in. Mono's own function has only 32 bits.
static inline uint64_t own_size(MonoObject *object, uint64_t slot_bytes)
{
    return ((slot_bytes > UINT32_MAX ? slot_bytes : mono_object_get_size(object)) + 7) & ~7UL;
}

// turns.c

// Runs a job that takes locks of libc's: now, or on the collecting thread once the world runs again.
void turns_run(void (*job)(void));
// The collecting thread calls these before it stops the world, and after it has started it again.
void turns_before_stop(void);
void turns_after_stop(void);

// collections.c

void collections_listen(void);
// Resizes count from the size that the heap has now.
void collections_take_size(void);
// Collects everything, and calls `job` before the world starts again. False if Mono never got there.
bool collect_then(void (*job)(void *context), void *context);
// Counts that rise with every collection, and with the start and the end of every major one.
uint64_t collections_ended(void);
uint64_t collections_major_events(void);
// Called by such a job, to record the totals that its heap walk found.
void collections_note_census(uint64_t objects, uint64_t bytes);

// sites.c

void sites_listen(void);
// Once Mono has started, and can walk a stack.
void sites_begin_stacks(void);
// The number of the site for an object of this class that the thread allocates now; 0 if there is no room.
uint32_t site_here(MonoClass *class);

// lives.c

void lives_listen(void);
// At the end of a collection: counts the objects that died and those that survived.
void lives_review(bool major);

// answer.c

// Appends text to a block of the shared state's. 0 if it is NULL, or there is no room.
uint32_t text_append(char *block, uint64_t *used, const char *text);
uint32_t answer_text(const char *text);
uint32_t answer_class(MonoClass *class);
void answer_add(struct shared_row row);
void answer_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
// A new string, for mono_free().
char *class_name(MonoClass *class);

// stream.c. Records for the inspector, which reads them while the world is stopped. If it falls behind, or
// the pause would last longer than `pause_ns`, the rest is dropped.

void stream_begin(uint64_t pause_ns);
bool stream_is_open(void);
void stream_add(struct shared_record record);
void stream_end(void);

// unloading.c. A domain takes its classes and objects with it.

void unloading_listen(void);
// Notes the moment of a walk.
void unloading_mark(void);
// Runs `job` and keeps domains from being freed meanwhile. The request fails if one was since the mark.
void unloading_guard(void (*job)(void *context), void *context);

// ids.c. An ID holds an object weakly, and is forgotten after many newer ones.

uint64_t id_of(MonoObject *object);
// NULL if the object has been collected, or its ID has expired.
MonoObject *id_find(uint64_t id);
// Like id_find(), but NULL also makes the request fail.
MonoObject *id_require(uint64_t id);

// values.c

// Goes through what an object holds, with structs taken apart: `entries[3].key`.
struct visit {
    void (*leaf)(struct visit *visit, const char *name, MonoType *type, const char *at);
    MonoClass *declarer; // of the outermost field
    uint64_t limit;
    struct shared_row row;
};

void visit_value(struct visit *visit, const char *name, MonoType *type, const char *at);
void visit_fields(struct visit *visit, const char *prefix, MonoClass *class, const char *object);
void answer_object(MonoObject *object);
void answer_fields(const struct shared_request *request);

// census.c

struct census;
// NULL makes the request fail.
struct census *census_create(void);
void census_destroy(struct census *census);
// Classes are numbered from 1 as they are met; 0 once there is no room. It works while the world is stopped.
uint32_t census_number(struct census *census, MonoClass *class);
// NULL after the last.
MonoClass *census_class(const struct census *census, uint32_t number);
void answer_types(const struct shared_request *request);
void answer_instances(const struct shared_request *request);

// graph.c

void answer_graph(const struct shared_request *request);

// layouts.c

void answer_layout(MonoClass *class);
void answer_thread(MonoObject *thread);
void answer_statics(const struct shared_request *request);

// addresses.c. From where a walk met an object to the object.

// While the world is stopped for the walk.
void addresses_mark(void);
// After it: follows these objects, which have not moved yet, wherever they go.
void addresses_follow(MonoObject *const *objects, size_t count);
void answer_identify(const struct shared_request *request);

// request.c

EXPORTED int meminspect_mono_ask(const struct shared_request *request);

// start.c

EXPORTED extern bool meminspect_loaded;
EXPORTED extern struct shared_state *meminspect_mono_state;
EXPORTED int meminspect_mono_start(void);
