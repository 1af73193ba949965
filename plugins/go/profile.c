#include "go/profile.h"

#include "base/text.h"

#include <math.h>

#define BUCKETS_MAX (1 << 20)
#define DEPTH_MAX 1030 // GODEBUG=profstackdepth goes up to 1024
#define MEMORY_PROFILE 1
#define PENDING_CYCLES 3
#define TESTED_SAMPLES_MIN 3
#define STRAY_SHARE 0.05

// In the process, the stack follows this, and then a `struct record`.
struct bucket_header {
    uint64_t next, older, type, hash, size, depth;
};

struct cycle {
    uint64_t allocs, frees, alloc_bytes, free_bytes;
};

// Samples wait in `pending` until a collection has shown which of them are garbage.
struct record {
    struct cycle published, pending[PENDING_CYCLES];
};

// Of samples.
struct counts {
    int64_t allocs, live;
};

struct bucket {
    uint64_t record;
    int64_t size;
    struct managed_site *site;
    struct counts published, all, base;
};

void go_profile_deinit(struct go_profile *profile)
{
    managed_sites_deinit(&profile->sites);
    vec_deinit(&profile->buckets);
}

// The runtime's own, which tells a bucket from anything else.
static uint64_t hash_of(const uint64_t *words, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        hash += words[i];
        hash += hash << 10;
        hash ^= hash >> 6;
    }
    hash += hash << 3;
    return hash ^ hash >> 11;
}

static bool is_of_runtime(const struct frame *frame)
{
    return frame->function &&
           (text_starts(frame->function, "runtime.") || text_starts(frame->function, "internal/runtime/"));
}

// As in Go's own profiles, the runtime's frames below the program's are left out.
static struct managed_site *site_of(struct go_profile *profile, const struct go_program *program,
                                    const uint64_t *stack, size_t depth)
{
    scoped_vec frame_list frames = {0};
    for (size_t i = 0; i < depth; i++)
        if (!go_frames_append(&program->functions, stack[i], false, &frames))
            vec_push(&frames, (struct frame){.address = stack[i]});
    size_t first = 0;
    while (first < frames.count && is_of_runtime(&frames.items[first]))
        first++;
    frame_list shown = frames;
    if (first < frames.count)
        shown = (frame_list){.items = frames.items + first, .count = frames.count - first};
    if (shown.count > 1 && text_starts(shown.items[shown.count - 1].function ?: "", "runtime.goexit"))
        shown.count--;
    return managed_site_of(&profile->sites, &shown);
}

// Gives the address of the next older bucket, or 0.
static uint64_t add_bucket(struct go_profile *profile, const struct go_program *program, struct space *space,
                           uint64_t address)
{
    struct bucket_header header;
    uint64_t words[DEPTH_MAX + 1], stack = address + sizeof header;
    if (!space_read(space, address, &header, sizeof header) || header.type != MEMORY_PROFILE ||
        header.depth > DEPTH_MAX || header.size > INT64_MAX ||
        !space_read(space, stack, words, header.depth * WORD))
        return 0;
    words[header.depth] = header.size;
    if (hash_of(words, header.depth + 1) != header.hash)
        return 0;
    vec_push(&profile->buckets, (struct bucket){.record = stack + header.depth * WORD,
                                                .size = (int64_t)header.size,
                                                .site = site_of(profile, program, words, header.depth)});
    return header.older;
}

static struct counts counts_of(uint64_t allocs, uint64_t frees)
{
    allocs = MIN(allocs, INT64_MAX);
    return (struct counts){(int64_t)allocs, (int64_t)(allocs - MIN(allocs, frees))};
}

static void read_record(struct bucket *bucket, struct space *space)
{
    struct record record;
    if (!space_read(space, bucket->record, &record, sizeof record))
        return;
    uint64_t allocs = record.published.allocs, frees = record.published.frees;
    bucket->published = counts_of(allocs, frees);
    for (size_t i = 0; i < PENDING_CYCLES; i++) {
        allocs += record.pending[i].allocs;
        frees += record.pending[i].frees;
    }
    bucket->all = counts_of(allocs, frees);
}

void go_profile_read(struct go_profile *profile, const struct go_program *program, struct space *space)
{
    // Buckets are never freed, and a new one goes to the head of the list once it is complete.
    uint64_t head = space_word(space, program->buckets);
    SCOPED(map_deinit) struct map seen = {0};
    space_forget_all(space);
    for (uint64_t address = head; address && address != profile->newest && !map_get(&seen, address) &&
                                  profile->buckets.count < BUCKETS_MAX;
         address = add_bucket(profile, program, space, address))
        map_put(&seen, address, profile);
    profile->newest = head ?: profile->newest;
    vec_each (bucket, &profile->buckets)
        read_record(bucket, space);
}

void go_profile_start_over(struct go_profile *profile)
{
    vec_each (bucket, &profile->buckets)
        bucket->base = bucket->all;
    managed_sites_start_over(&profile->sites);
}

static struct counts since_start(const struct bucket *bucket, struct counts counts)
{
    int64_t allocs = MAX(0, counts.allocs - bucket->base.allocs);
    return (struct counts){allocs, MIN(allocs, MAX(0, counts.live - bucket->base.live))};
}

// An object is sampled with the chance 1 - exp(-size / rate).
static int64_t scaled(const struct go_profile *profile, const struct bucket *bucket, double amount)
{
    double chance =
        profile->rate > 1 && bucket->size ? 1 - exp(-(double)bucket->size / (double)profile->rate) : 1;
    return (int64_t)fmin(amount * (1 / chance), 0x1p62);
}

static bool has_published(const struct go_profile *profile)
{
    vec_each (bucket, &profile->buckets)
        if (since_start(bucket, bucket->published).allocs)
            return true;
    return false;
}

void go_profile_add_sites(struct go_profile *profile, unsigned depth, site_stats_list *list)
{
    // Like the runtime, give the pending samples while there are no others.
    bool published = has_published(profile);
    managed_sites_clear(&profile->sites);
    vec_each (bucket, &profile->buckets) {
        struct counts counts = since_start(bucket, published ? bucket->published : bucket->all);
        double size = (double)bucket->size, allocs = (double)counts.allocs, live = (double)counts.live;
        managed_site_add(bucket->site, &(struct backtrace_stats){
                                           .total_count = scaled(profile, bucket, allocs),
                                           .total_bytes = scaled(profile, bucket, allocs * size),
                                           .live_count = scaled(profile, bucket, live),
                                           .live_bytes = scaled(profile, bucket, live * size),
                                       });
    }
    managed_sites_append(&profile->sites, depth, list);
}

static enum fate fate_of(double tested, double survived)
{
    if (tested < TESTED_SAMPLES_MIN)
        return FATE_UNCLEAR;
    return survived >= (1 - STRAY_SHARE) * tested ? FATE_KEPT
           : survived <= 1 + STRAY_SHARE * tested ? FATE_FREED
                                                  : FATE_UNCLEAR;
}

void go_profile_add_groups(const struct go_profile *profile, origin_group_list *groups)
{
    struct tally {
        double tested, survived;
        struct origin_group group;
    };
    scoped_free struct tally *tallies = xcalloc(profile->sites.all.count + 1, sizeof *tallies);
    vec_each (bucket, &profile->buckets) {
        struct tally *tally = &tallies[bucket->site->index];
        struct counts published = since_start(bucket, bucket->published),
                      all = since_start(bucket, bucket->all);
        struct origin_group *group = &tally->group;
        tally->tested += (double)published.allocs;
        tally->survived += (double)published.live;
        group->kind = GROUP_OBJECTS;
        group->stack = &bucket->site->stack;
        group->count = checked_add(group->count, scaled(profile, bucket, (double)all.live));
        group->bytes =
            checked_add(group->bytes, scaled(profile, bucket, (double)all.live * (double)bucket->size));
    }
    for (const struct tally *tally = tallies; tally < tallies + profile->sites.all.count; tally++)
        if (tally->group.stack)
            vec_push(groups, tally->group)->fate = fate_of(tally->tested, tally->survived);
}
