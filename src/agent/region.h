// The region: the memory that the agent counts in and the inspector reads. Zero-initialised, it is empty.
// The target can scribble on it, so both sides check every index that they read from it against a
// `region_layout`, which neither keeps here.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/region_peak.h"
#include "arch/cpu.h"

// Covers this header, region_peak.h and image.h.
#define REGION_VERSION 15

#define REGION_DEPTH_MAX 128
#define REGION_MODULES_MAX 2048
#define REGION_RANGES_MAX 65536
#define REGION_FILTER_BITS 17
#define REGION_SITES_MAX (1U << 20)
#define REGION_NAMES 16384
#define REGION_EPOCHS 8192
#define REGION_STRETCHES 8192
#define REGION_SPARE_NODES 4096

// Time is CLOCK_MONOTONIC_COARSE since the agent was installed, in ticks of 2^22 ns (4.2 ms).
// It stands still after 208 days, which leaves room above it for resets.
#define TICK_SHIFT 22
#define TICK_MAX 0xfff00000U

// ---- Modules and frames

// A loaded ELF file. Records are never reused for another file, so that old frames keep their names.
struct region_module {
    uint64_t start, end, bias;
    uint8_t build_id[32];
    uint32_t build_id_size;
    uint32_t nameless; // it stands for any file that has this path and these addresses
    char path[440];
    uint64_t loaded_ns; // by CLOCK_MONOTONIC_COARSE; 0 if unknown
};

// A frame is a return address under the index of its module; index 0 is no known module.
#define FRAME_MODULE_SHIFT 48
#define FRAME_ADDRESS(frame) ((frame) & ((1ULL << FRAME_MODULE_SHIFT) - 1))
#define FRAME_MODULE(frame) ((uint32_t)((frame) >> FRAME_MODULE_SHIFT))

// These end a stack that led into memory which the agent does not know, and stand for all the stacks that it
// had no room for.
#define FRAME_CUT 1
#define FRAME_NO_ROOM 2
// A stack with script lines has the ids of other sites under this mark instead: its native stack, unless the
// depth is 0, and then a SITE_NAME for each line. They are all older than it.
#define FRAME_PART (0xffffULL << FRAME_MODULE_SHIFT)

// ---- Sites and their counters

// Counters only rise. There are two banks of them: the agent adds to the one that `control.cut` names,
// and the inspector reads the other, so that it sees one instant without stopping anybody.
struct counters {
    uint64_t allocs, alloc_bytes, frees, freed_bytes, temporary, life_ticks;
};

static inline void counters_add(struct counters *total, const struct counters *more)
{
    total->allocs += more->allocs;
    total->alloc_bytes += more->alloc_bytes;
    total->frees += more->frees;
    total->freed_bytes += more->freed_bytes;
    total->temporary += more->temporary;
    total->life_ticks += more->life_ticks;
}

// A sampled block stands for a fractional number of blocks: its site counts in these units.
#define WEIGHT_SHIFT 8

enum site_kind {
    SITE_MALLOC,
    SITE_MMAP,
    SITE_SAMPLED, // the blocks of site `base` that were sampled at one interval
    SITE_NAME,    // no stack: the words of its frames are a `struct script_name`, cut short
};

struct site {
    uint64_t hash;
    uint32_t next; // in its chain
    uint32_t first_frame;
    uint16_t depth;
    uint8_t kind;
    uint8_t ready;
    uint32_t base; // for SITE_SAMPLED; in a recursion, the folded stack's site, even in that one; else 0
    uint64_t sample_bytes;
    struct counters banks[2];
};

// What a site takes without its frames, with its entries in `longest` and `peaks`.
#define SITE_BYTES (sizeof(struct site) + sizeof(uint32_t) + sizeof(struct site_peak))

// The site whose `struct site_peak` also counts the blocks of `site`, which has the index `id`.
static inline uint32_t site_peak_owner(const struct site *site, uint32_t id)
{
    return site->base ?: id;
}

// One thread's additions to one site, kept apart so that threads share no cache line.
struct tally {
    uint32_t site;
    uint32_t open_site; // `site` while the thread may add to it, else 0 (agent/counting/peak.h)
    struct counters counters;
    int32_t pending_bytes, pending_high; // the change of live bytes since it was opened, and its highest
};

// A stack that was unwound before: if these stack slots still hold these values, it is the same site.
#define CACHED_STACK_CHECKS 40
#define CHECKS_A_STEP 4 // `count` is a multiple of this
struct cached_stack {
    uint64_t sp, ip, bp; // bp is 0 unless the stack depends on it
    uint32_t stamp, site, count;
    uint32_t reach; // the end of the last slot
    uint32_t offsets[CACHED_STACK_CHECKS];
    uint64_t values[CACHED_STACK_CHECKS];
};

#define THREAD_BUFFER_TALLIES 256
#define STACK_CACHE_BITS 7
#define RECENT_STACKS 1024

// The changes of live bytes that a thread has not yet published for the peak.
struct pending_changes {
    int64_t bytes;  // over all sites
    int64_t summit; // the value of `bytes` at which the heap reaches `region_peak.summit_bytes`
    uint32_t step;  // how far `bytes`, or a tally's part of it, may move either way; up to PEAK_STEP_MAX
    uint32_t floor; // of the cut under which they were made
    uint64_t open[THREAD_BUFFER_TALLIES / 64]; // a bit for each index at which one bank has an open tally
};

// What one thread owns. A later thread takes over the thread buffer of one that has ended. Where memory is
// short a thread has none, and counts more slowly.
struct thread_buffer {
    struct cached_stack cached_stacks[1 << STACK_CACHE_BITS];
    uint64_t frames[2 * REGION_DEPTH_MAX];
    // Every call stores to these. At the start of a page they would compete in the cache with
    // `region.control`, which every call loads.
    uint32_t changes; // rises before and after it changes a bank, so it is odd meanwhile
    struct pending_changes pending;
    uint64_t older_frees; // of blocks from before the attach or the last reset; it never starts over
    struct tally tallies[2][THREAD_BUFFER_TALLIES] __attribute__((aligned(64)));
    // Sites by the hash of a stack's slots, and of a native site and script frames
    // (agent/stacks/site_cache.h).
    uint64_t recent_stacks[RECENT_STACKS], recent_script_stacks[RECENT_STACKS];
    uint32_t evictions; // of cached stacks
} __attribute__((aligned(4096)));

// ---- Live blocks

// A forest of binary tries. A block's key picks a root and a path, and the block takes the first free
// slot along it. Nothing ever moves, so threads need no lock; neighbours in the heap share a node.
#define NODE_SLOTS 28
#define BUCKET_SHIFT 11

struct node {
    uint16_t tags[NODE_SLOTS]; // 0 in a free slot; else the key's low BUCKET_SHIFT bits, under hash bits
    uint32_t children[2];
};

// In a link: the inspector is about to cut it, unless the agent clears this first (trace/counters/sweep.c).
#define LINK_DOOMED (1U << 31)

// A pool's first block can have the address of the malloc block that it is cut from.
#define KEY_POOL (1ULL << ADDRESS_BITS)
// Entries of site 0 under these keys are no blocks: they chain each pool's blocks into a ring (pools.c).
#define KEY_NEXT (2ULL << ADDRESS_BITS)
#define KEY_PREVIOUS (4ULL << ADDRESS_BITS)
#define SIZE_HIGH_BITS (52 - ADDRESS_BITS) // what a key and a site leave of a word
#define WHERE_KEY_SHIFT (20 + SIZE_HIGH_BITS)
#define BLOCK_SIZE_MAX ((1ULL << (32 + SIZE_HIGH_BITS)) - 1)

struct block {
    uint64_t where; // key >> BUCKET_SHIFT, the site (20 bits), the size's high bits; 0 when free
    uint32_t size_low;
    uint32_t born;
};

#define TRIE_DEPTH_MAX 40
#define NODE_BYTES (sizeof(struct node) + NODE_SLOTS * sizeof(struct block))
#define GOLDEN 0x9e3779b97f4a7c15ULL

// Neighbours in the heap have neighbouring roots, so that a small heap needs few pages of the table.
static inline uint64_t key_root(uint64_t key, uint32_t root_count)
{
    return ((key >> BUCKET_SHIFT) + ((key >> (BUCKET_SHIFT + 12)) * GOLDEN >> 32)) & (root_count - 1);
}

// Sampled blocks lie far apart, and each would start a new node at the edge of the dense tries. They have a
// few of their own, whose roots follow the others. Tries that fill alike would all double at the same moment,
// so these get unequal shares.
#define SAMPLE_ROOTS 32

static inline uint64_t key_sample_root(uint64_t key, uint32_t root_count)
{
    uint64_t even = (key >> BUCKET_SHIFT) * 0xd6e8feb86659fd93ULL >> 48;
    return root_count + (even * (even + (1 << 16)) * SAMPLE_ROOTS >> 33);
}

// Neighbours in the heap are neighbours in the filter, so that the lines that a thread needs stay in its
// cache.
static inline uint64_t key_filter(uint64_t key)
{
    return (key >> 11 ^ key >> (11 + REGION_FILTER_BITS)) % (1U << REGION_FILTER_BITS);
}

// So many neighbouring buckets take the same turns, each from its own root. Their nodes were mostly made one
// after the other, and so lie together. There are at least as many roots.
#define BUCKETS_A_PATH 64

// Its bits, from the top, pick the path. Sampled neighbours can share a root, so each has its own.
static inline uint64_t key_path(uint64_t key, bool sampled)
{
    return (sampled ? key >> BUCKET_SHIFT : (key >> BUCKET_SHIFT) / BUCKETS_A_PATH) * GOLDEN;
}

static inline uint16_t key_tag(uint64_t key)
{
    return (uint16_t)((key & ((1U << BUCKET_SHIFT) - 1)) | (key_path(key, false) >> 16 & 0x7800) | 0x8000);
}

static inline struct block block_make(uint64_t key, uint32_t site, uint64_t size, uint32_t born)
{
    return (struct block){.where = key >> BUCKET_SHIFT << WHERE_KEY_SHIFT | (uint64_t)site << SIZE_HIGH_BITS |
                                   size >> 32,
                          .size_low = (uint32_t)size,
                          .born = born};
}

static inline uint64_t block_bucket(struct block block)
{
    return block.where >> WHERE_KEY_SHIFT;
}

static inline uint32_t block_site(struct block block)
{
    return (block.where >> SIZE_HIGH_BITS) & (REGION_SITES_MAX - 1);
}

static inline uint64_t block_size(struct block block)
{
    return block.where % (1U << SIZE_HIGH_BITS) << 32 | block.size_low;
}

static inline uint64_t block_key(struct block block, uint16_t tag)
{
    return block_bucket(block) << BUCKET_SHIFT | (tag & ((1U << BUCKET_SHIFT) - 1));
}

// A shadow holds the small blocks of one stretch of the heap by address, each in a word: when it was born
// (32 bits), its site (20) and its size (12). A free place is 0.
#define STRETCH_SHIFT 13
#define SHADOW_GRAIN 16
#define SHADOW_PLACES ((1U << STRETCH_SHIFT) / SHADOW_GRAIN)
#define SHADOW_BYTES (SHADOW_PLACES * sizeof(uint64_t))
#define SHADOW_SIZE_MAX 4095

// An entry of `region.stretches`, which is 0 while it is free and never changes afterwards.
static inline uint64_t stretch_entry(uint64_t key, uint16_t shadow)
{
    return key >> STRETCH_SHIFT << 16 | shadow;
}

static inline uint64_t stretch_start(uint64_t entry)
{
    return entry >> 16 << STRETCH_SHIFT;
}

// A block, as it is taken from either part of the table. `site` is 0 for none.
struct held {
    uint64_t size;
    uint32_t site, born;
};

static inline struct held held_in_trie(struct block block)
{
    return (struct held){.size = block_size(block), .site = block_site(block), .born = block.born};
}

static inline struct held held_in_shadow(uint64_t word)
{
    return (struct held){.size = word & SHADOW_SIZE_MAX, .site = (uint32_t)word >> 12, .born = word >> 32};
}

static inline uint64_t shadow_word(struct held block)
{
    return (uint64_t)block.born << 32 | block.site << 12 | block.size;
}

// What is left of one anonymous mapping. Sorted by falling address, the order in which Linux maps.
struct mapped_range {
    uint64_t start, end;
    uint32_t site, born;
    uint32_t serial; // the same in all pieces of one mapping
    uint32_t split;  // other pieces may exist
};

// A runtime's count of collections, and when an allocation first found it so.
struct epoch {
    uint32_t began, collections;
};

// ---- Memory

// What a process, or a whole family, may still take. Each region starts with REGION_BASE_BYTES and draws more
// from here; when nothing is left, the agent thins itself to sampling (agent/budget.c).
struct budget {
    uint64_t granted;      // by the inspector: `returned`, and what may be held at a time
    uint64_t drawn;        // by the agents, ever
    uint64_t returned;     // of that, given back by the inspector
    uint64_t for_children; // of `granted`: only for the first bytes of a new child
    uint64_t chosen_limit; // --memory-limit, or 0
    uint64_t most_bytes;   // the lowest limit on the process's memory; 0 until it is known
    uint64_t prepaid;      // not 0 if the inspector has filled the region, so that its own cgroup pays
} __attribute__((aligned(64)));

// Exact counting leaves this much of a region's allowance, and a quarter of all that it draws, for samples.
#define REGION_RESERVE_BYTES (128 << 10)
#define REGION_BASE_BYTES (160 << 10)
// What a block takes in the tries, with the empty slots around it.
#define BLOCK_COST_BYTES 32

// Where the agent has run short since the last reset. Recordings keep these numbers.
enum shortage {
    SHORTAGE_THINNED = 1 << 0, // it has raised the sampling interval
    SHORTAGE_STACKS = 1 << 1,  // some blocks are counted under FRAME_NO_ROOM
    SHORTAGE_PAGES = 1 << 2,   // it could not note that some memory can be read
    // These have reached a limit that more memory would not raise.
    SHORTAGE_THREADS = 1 << 3,
    SHORTAGE_MODULES = 1 << 4,
    SHORTAGE_MAPPINGS = 1 << 5,
    SHORTAGE_LOCK = 1 << 6,           // a thread gave up waiting for another
    SHORTAGE_MODULE_ROOM = 1 << 7,    // the table of modules, which follows the memory limit, is full
    SHORTAGE_UNSEEN_FREES = 1 << 8,   // blocks were freed with no call that it sees
    SHORTAGE_LATE_HOOKS = 1 << 9,     // an allocator could be called before it was hooked
    SHORTAGE_NO_HOOKS = 1 << 10,      // one cannot be hooked. Only the inspector knows
    SHORTAGE_HIDDEN_NEW = 1 << 11,    // see operators_are_hidden(). Only the inspector knows
    SHORTAGE_UNCOUNTED_NEW = 1 << 12, // the program has made a CALL_UNCOUNTED
    SHORTAGE_SEGMENT_SIZE = 1 << 13,  // it could not learn the size of a System V segment
    SHORTAGE_ALL = (1 << 14) - 1,
};

// ---- The region

// Bit 0 names the bank. The high half is the time of the last reset: no later block is born before
// it, and the free of an earlier one is not counted.
#define CUT_BANK(cut) ((unsigned)(cut)&1)
#define CUT_FLOOR(cut) ((uint32_t)((cut) >> 32))
#define CUT_RESETTING 2 // the inspector is clearing the peaks, so the agent leaves them alone

#define HOOK_WAIT_MAX_MS 10000

// Written by the inspector.
struct region_control {
    uint64_t cut;
    uint64_t sample_bytes;         // 0 counts every block. The agent raises it too
    uint64_t chosen_sample_bytes;  // by the user, and so for a new child
    uint64_t thinned_sample_bytes; // the least that there is memory for. The agent raises it too
    uint32_t depth;
    uint32_t automatic; // the interval follows the cost (agent/counting/throttle.h)
    // `filter` knows every block in the table, and not only the sampled ones. That makes frees cheap while
    // sampling, and exact counting slower. There are no shadows then.
    uint32_t filtered;
    uint32_t sweeps;
    uint32_t spares_given; // ever
    uint32_t
        hook_wait_ms; // how long a thread that loads an allocator waits for its hooks; the agent clears it
    uint32_t allocator_loads_seen;
} __attribute__((aligned(64)));

// The pid that a limit is to be set for, which may be 0, and an `enum address_limit`.
#define LOWERING(pid, limit) ((uint32_t)(pid) << 2 | ((limit) + 1))
#define LOWERING_PID(lowering) ((int32_t)((lowering) >> 2))
#define LOWERING_LIMIT(lowering) (((lowering)&3) - 1)

// Written by the agent, seldom.
struct region_usage {
    uint64_t bytes;       // handed out
    uint64_t drawn_bytes; // from the budget
    uint64_t thin_bytes;  // of the reserve: how much may be used before it thins itself again
    uint64_t dropped;
    uint64_t older_frees; // by threads that have no thread buffer
    uint32_t shortages;
    uint32_t unbuffered_changes,
        unbuffered_adding[2]; // how many threads with no thread buffer are adding to each bank
    uint32_t epochs;          // ever logged
    uint32_t modules, sites, frames, nodes, shadows, thread_buffers,
        ranges; // how many of each were handed out
    uint32_t range_pages;
    uint32_t spares_taken;
    uint32_t uncounted_children; // ever
    uint32_t lowering;           // a LOWERING(), for which a thread waits (agent/hooks/limits.h); or 0
    uint32_t loads,
        allocator_loads; // how often the loader has added libraries, and ones that export an allocator
} __attribute__((aligned(64)));

// What tracing has cost under automatic sampling, by the agent's estimate.
struct region_cost {
    uint64_t recording_ns, skipping_ns; // for the calls that it has recorded, and for the others
    uint64_t saved_ns;                  // what recording the others would have cost
    uint64_t paid_until_ns;             // by the agent's clock: when its allowance will have covered the past
};

struct region {
    struct region_control control;
    struct region_usage usage;
    struct region_cost cost __attribute__((aligned(64)));
    struct region_peak peak;
    struct budget budget; // unless the process has a family
    uint8_t filter[1 << REGION_FILTER_BITS]
        __attribute__((aligned(4096))); // how many blocks hash here; see `control.filtered`
    uint64_t stretches[REGION_STRETCHES];
    uint32_t spare_nodes[REGION_SPARE_NODES]; // a ring
    uint64_t names[REGION_NAMES];             // sites by a script frame's key (agent/stacks/site_cache.h)
    struct epoch epochs[REGION_EPOCHS];       // a ring
};

// The arrays that follow `struct region`, as offsets from its start, and their lengths.
// Site 0 and shadow 0 are never handed out. Node i holds blocks [i * NODE_SLOTS, (i + 1) * NODE_SLOTS).
struct region_layout {
    uint64_t sites, longest, peaks, frames, nodes, blocks, shadows,
        thread_buffers; // `longest`: a uint32_t of ticks for each site
    uint64_t chains, modules, ranges;
    uint32_t site_count, frame_count, node_count, shadow_count, thread_buffer_count, module_count,
        range_count;
    uint32_t root_count, chain_count; // powers of two
    uint32_t for_family;
    uint64_t size;
    uint64_t memory_limit; // that it was made for
    uint64_t fixed_bytes;  // of that: what the agent may touch without asking
};

_Static_assert(sizeof(struct region_module) == 512 && sizeof(struct site) == 128 &&
                   sizeof(struct tally) == 64 && sizeof(struct cached_stack) == 520 &&
                   sizeof(struct node) == 64 && sizeof(struct block) == 16 &&
                   sizeof(struct mapped_range) == 32 && sizeof(struct site_peak) == 32,
               "raise REGION_VERSION");

// The nodes before this one are roots.
static inline uint32_t layout_first_node(const struct region_layout *layout)
{
    return layout->root_count + SAMPLE_ROOTS;
}

// ---- The family

// Under --follow-forks one memfd holds this table and then a region for each process. A child takes a
// free slot and maps that slot's region over its parent's; the inspector frees the slot when it ends.
#define FAMILY_SLOTS 4096

struct family {
    struct budget budget;
    uint32_t without_slot;      // children that found no slot or no memory, or could not map it
    uint32_t confined;          // children whose seccomp filter forbids that
    uint32_t lowerings;         // ever
    int32_t pids[FAMILY_SLOTS]; // in each process's own namespace; 0 is free. Slot 0 is the first process
} __attribute__((aligned(PAGE_BYTES_MAX)));
