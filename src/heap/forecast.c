#include "heap/forecast.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/page.h"
#include "heap/precopy.h"

#include <time.h>

#define SAMPLES 512
#define SAMPLE_BYTES (32 * KIB)
#define NEAR_BYTES MIB // a pointer this close to the one before it finds our tables in the cache

// Costs in nanoseconds, as measured in a virtual machine, where a cache miss is dear.
#define STOP_NS 15e6
#define THREAD_NS 150e3
#define CLONE_BYTE_NS 0.02
#define LIST_BYTE_NS 0.005 // to ask which pages were written
#define READ_BYTE_NS 0.6
#define SIFT_BYTE_NS 0.25
#define WALK_BLOCK_NS 40
#define SCAN_BLOCK_NS 30
#define NEAR_POINTER_NS 20
#define FAR_POINTER_NS 50
#define MAPPED_BLOCK_NS 25e3 // which takes several system calls
#define CHAIN_STEP_NS 450    // a miss that nothing overlaps: along a fast bin, or a list

// Bytes of our own.
#define INDEX_BLOCK_BYTES 12
#define SCAN_BLOCK_BYTES 12
#define PATH_BLOCK_BYTES 8

// What the sampled words seem to be.
struct contents {
    double bytes, arena_bytes, near_pointers, far_pointers;
    struct heap_sample heap;
};

struct sampling {
    const heap_set *members;
    const struct heap *heap;
    uint64_t stride, skip; // in resident bytes: from one sample to the next, and from here
    uint64_t last_pointer;
    struct contents seen;
};

static void look_at_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct sampling *sampling = context;
    struct contents *seen = &sampling->seen;
    const struct heap *heap = sampling->heap;
    seen->bytes += (double)(count * WORD);
    seen->arena_bytes += heap_area_at(heap, address) ? (double)(count * WORD) : 0;
    heap_set_sample(sampling->members, address, words, count, &seen->heap);
    for (size_t i = 0; i < count; i++) {
        if (!heap_area_at(heap, untagged(words[i])))
            continue;
        bool near = untagged(words[i]) - sampling->last_pointer + NEAR_BYTES < 2 * NEAR_BYTES;
        *(near ? &seen->near_pointers : &seen->far_pointers) += 1;
        sampling->last_pointer = untagged(words[i]);
    }
}

static void sample_mapping(struct sampling *sampling, struct space *space, const struct mapping *mapping)
{
    scoped_vec page_runs runs = {0};
    memory_runs(space->memory, (struct range){mapping->start, mapping->end}, &runs);
    vec_each (run, &runs) {
        if (run->kind != RUN_RESIDENT)
            continue;
        uint64_t at = run->start + sampling->skip;
        for (; at < run->end; at += sampling->stride)
            space_scan(space, (struct range){at, MIN(at + SAMPLE_BYTES, run->end)}, look_at_words, sampling);
        sampling->skip = at - run->end;
    }
}

// Gives how many bytes a scan reads.
static uint64_t sample(struct contents *seen, struct space *space, const heap_set *members,
                       const struct heap *heap)
{
    uint64_t total = 0;
    vec_each (mapping, &space->smaps.maps.list)
        total += space_pointer_bytes(space, mapping);
    struct sampling sampling = {.members = members,
                                .heap = heap,
                                .stride = MAX(round_up(total / SAMPLES, page_bytes()), SAMPLE_BYTES)};
    vec_each (mapping, &space->smaps.maps.list)
        if (space_pointer_bytes(space, mapping))
            sample_mapping(&sampling, space, mapping);
    *seen = sampling.seen;
    return total;
}

static double work_ns(const struct contents *seen, const struct heap_scan_options *options)
{
    double walk = seen->arena_bytes * READ_BYTE_NS + seen->heap.blocks * WALK_BLOCK_NS +
                  seen->heap.free_links * CHAIN_STEP_NS + seen->heap.large_blocks * MAPPED_BLOCK_NS;
    double scan = seen->bytes * (READ_BYTE_NS + SIFT_BYTE_NS) + seen->heap.blocks * SCAN_BLOCK_NS +
                  seen->near_pointers * NEAR_POINTER_NS + seen->far_pointers * FAR_POINTER_NS;
    double search = MIN(seen->heap.blocks, seen->far_pointers) * CHAIN_STEP_NS +
                    (seen->bytes - seen->arena_bytes) * (READ_BYTE_NS + SIFT_BYTE_NS);
    return walk + scan + (options->seeks_path ? search : 0);
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * NS_PER_S + (double)now.tv_nsec;
}

// What cannot be tracked is read in the stop.
static double mirror_ns(const struct space *space)
{
    double ns = 0;
    vec_each (mapping, &space->smaps.maps.list)
        if (!agent_mappings_at(&space->agent_mappings, mapping->start))
            ns += (double)space_pointer_bytes(space, mapping) *
                  (precopy_can_track(mapping) ? LIST_BYTE_NS : READ_BYTE_NS);
    return ns;
}

struct forecast forecast_scan(struct space *space, const heap_set *members, const struct heap *heap,
                              const struct heap_scan_options *options)
{
    scoped_vec pid_list tids = {0};
    memory_threads(space->memory, &tids);
    double stop_ns = STOP_NS + (double)tids.count * THREAD_NS;
    double mirror_stop_ns = stop_ns + mirror_ns(space);
    struct contents seen;
    double began_ns = (double)clock_now_ns(), began_cpu_ns = cpu_ns();
    uint64_t total = sample(&seen, space, members, heap);
    double scale = (double)total / MAX(seen.bytes, 1);
    // On a busy machine the work will wait for a processor as the sampling did.
    double load = ((double)clock_now_ns() - began_ns) / MAX(cpu_ns() - began_cpu_ns, 1);
    log_line("sampling took %.1f times its CPU time", load);
    stop_ns += options->mode == HEAP_SCAN_SNAPSHOT ? (double)space_anonymous_bytes(space) * CLONE_BYTE_NS
                                                   : work_ns(&seen, options) * scale * MAX(load, 1);
    int block_bytes = INDEX_BLOCK_BYTES + (options->work ? SCAN_BLOCK_BYTES : 0) +
                      (options->seeks_path ? PATH_BLOCK_BYTES : 0);
    return (struct forecast){.stop_ms = stop_ns / NS_PER_MS,
                             .own_bytes = (uint64_t)(seen.heap.blocks * scale) * (uint64_t)block_bytes,
                             .mirror_stop_ms = mirror_stop_ns / NS_PER_MS,
                             .mirror_bytes = total};
}
