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

// ids.c. An ID holds an object weakly, and is forgotten after many newer ones.

uint64_t id_of(MonoObject *object);
// NULL if the object has been collected, or its ID has expired.
MonoObject *id_find(uint64_t id);
// Like id_find(), but NULL also makes the request fail.
MonoObject *id_require(uint64_t id);

// values.c

// Adds a row for `object`, naming its field at `offset`; -1 names none.
void answer_object(MonoObject *object, ptrdiff_t offset);
void answer_fields(const struct shared_request *request);

// census.c, referrers.c

void answer_types(const struct shared_request *request);
void answer_instances(const struct shared_request *request);
void answer_referrers(const struct shared_request *request);
void answer_roots(const struct shared_request *request);

// roots.c

struct root {
    const void *address;
    MonoObject *object;
};

// Static fields can be named only if this is called before Mono starts.
void roots_listen(void);
// Between these two calls, collects the roots that Mono reports, except those on the calling thread's stack.
bool roots_begin(void);
void roots_end(void);
const struct root *roots_found(size_t *count);
bool root_is_static(const struct root *root);
void answer_root(const struct root *root);

// request.c

EXPORTED int meminspect_mono_ask(const struct shared_request *request);

// start.c

EXPORTED extern bool meminspect_loaded;
EXPORTED extern struct shared_state *meminspect_mono_state;
EXPORTED int meminspect_mono_start(void);
