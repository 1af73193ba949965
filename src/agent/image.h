// The agent's private memory in the target, as the inspector prepares it. One image holds, in order:
//
//   manifest   read-only   what was changed in the target, so that anyone can undo it
//   code       read-only   `struct agent_exports` first; a script reader; trampolines of nearby functions
//   config     private     `struct agent_config`; a forked child keeps it
//   state      private     `struct agent_state`, the threads and the unwind rules; zeroed in a forked child
//   tables     private     modules, wrappers and the readable pages; a forked child keeps them
//   trailer    read-only   a page that shows, in /proc/PID/maps, where the image ends
#pragma once

#include "agent/region.h"
#include "agent/stacks/readable.h"
#include "agent/stacks/reader.h"
#include "arch/cpu.h"

// ---- Hooks

// Which routine serves a patched function. Arguments are named by the fields of `struct hook`.
enum handler {
    HANDLER_MALLOC,  // f(size, ...) returns a block
    HANDLER_ALLOC,   // the same, with the size anywhere
    HANDLER_OUTPUT,  // posix_memalign
    HANDLER_NEW,     // operator new: tries `substitute`, which cannot throw, first
    HANDLER_REALLOC, // f(block, ...) returns a block
    HANDLER_RESIZE,  // xallocx: resizes in place and returns the new size
    HANDLER_FREE,    // f(block, ...)
    HANDLER_SAVING,  // saves every register, then serves `hook.call`
    // The same as malloc, realloc and free, for functions that take a context before their arguments.
    HANDLER_TABLE_MALLOC,
    HANDLER_TABLE_REALLOC,
    HANDLER_TABLE_FREE,
    HANDLER_STRING,      // returns a string in a new block, unless that is argument `block_arg`
    HANDLER_NEW_REALLOC, // a realloc that may throw: tries `substitute` first
    HANDLER_COUNT,
};

enum hook_call {
    CALL_NONE,
    CALL_LOADER,  // _dl_debug_state
    CALL_SYSCALL, // libc's syscall(), which may stand for any of the next
    CALL_PRCTL,
    CALL_SETRLIMIT,
    CALL_PRLIMIT,
    CALL_SHMGET,
    CALL_SHMAT,
    CALL_SHMDT,
    CALL_SBRK,
    CALL_BRK,
    CALL_MADVISE,
    CALL_PKEY_MPROTECT,
    CALL_MPROTECT,
    CALL_MMAP,
    CALL_MUNMAP,
    CALL_MREMAP,
    CALL_POOL_ALLOC,
    CALL_POOL_FREE,
    CALL_POOL_RESET,
    CALL_BLOCK,              // an allocator's: returns a block, which replaces any in `block_arg`
    CALL_BLOCK_BY_REFERENCE, // the same, but `block_arg` points to both blocks, and 0 is returned on success
    CALL_HEAP_DESTROY,       // frees every block of a heap; `substitute` is mi_heap_visit_blocks(), or 0
    CALL_UNCOUNTED,          // allocates, may throw, and has no `substitute`: it only marks the figures
};

// A stub passes its hook as the fifth argument and the caller's frame pointer as the sixth; for
// HANDLER_SAVING it pushes the hook.
struct hook {
    uint64_t original; // the trampoline: the displaced instructions, and a jump back
    uint64_t function; // what was patched
    // For a function that may throw: one that cannot, and takes (size, second argument). With `align_arg` it
    // takes (alignment, size); with `pool_arg`, and for HANDLER_NEW_REALLOC, (first argument, size).
    uint64_t substitute;
    // For a block of up to `leaf_bytes`, the function calls no other that allocates, apart from mmap for its
    // own heap. Such a mapping has `arena_bytes`, or any size if that is 0.
    uint32_t leaf_bytes, arena_bytes;
    // Arguments, counted from 1; 0 is none.
    uint8_t size_arg, count_arg, align_arg, block_arg, pool_arg;
    uint8_t call;
    uint8_t zero_frees : 1;    // HANDLER_REALLOC: NULL for a size of 0 means that the block was freed
    uint8_t failure_frees : 1; // HANDLER_REALLOC: NULL always means that
    uint8_t passes_on : 1;     // HANDLER_FREE: it may free another block instead, by a call that must count
};

// Offsets from the start of the code.
struct agent_exports {
    uint32_t handlers[HANDLER_COUNT];
    uint32_t waiting, waiting_end; // the loop in which a thread awaits the agent's removal
};

// ---- Manifest

#define MANIFEST_MAGIC 0x7463657073696d6dULL
#define AGENT_HOOKS 256
#define AGENT_ISLANDS 16
#define SCRIPT_NOTE_BYTES 256

struct manifest {
    uint64_t magic;
    uint32_t version, patch_count;
    uint64_t image_bytes;
    char allocator[64];
    char note[SCRIPT_NOTE_BYTES]; // what this agent cannot see
    struct patch patches[AGENT_HOOKS];
};

// ---- Config

#define AGENT_WRAPPERS_MAX 65536
#define AGENT_THREADS_MAX 4096

// Code that only passes an allocation on, as offsets from its module's start.
struct wrapper {
    uint32_t start, end;
};

struct agent_module {
    struct region_module shared;
    uint64_t eh_frame_hdr;            // 0 if it has none
    uint64_t eh_frame, eh_frame_size; // searched from end to end when there is no header
    uint32_t first_wrapper, wrapper_count;
    uint32_t loaded;
    uint32_t pinned;    // never unloaded, whatever the loader's list says
    uint32_t allocator; // its own mappings are the heap, not sites
    uint32_t seen;
    uint32_t starts_threads; // it is libc, or the like
    uint32_t ours;           // a library of meminspect's, whose allocations are not counted
    uint32_t awaited;        // it exports an allocator, so the thread that loaded it waited for its hooks
    uint64_t new_dynamic;    // its dynamic section, until loader_changed() has looked at it
};

enum reader_state {
    READER_OFF,
    READER_ON,
    READER_SUSPENDED, // while the loader unmaps libraries, of which the interpreter may be one
};

struct agent_script {
    uint64_t next, describe, top_frame_key; // the reader's functions; 0 if there is none
    uint64_t is_running;                    // the interpreter's own `int (void)`, or 0
    uint64_t loader_start, loader_bytes;
    uint64_t interpreter; // an address in its module
    uint32_t state;
    uint32_t least_depth; // of script frames: under --skip the inspector needs more than it shows
};

enum counting {
    COUNTING_OFF,
    COUNTING_ON,
    COUNTING_WITH_TLS, // the allocator needs it, so its callers have TLS, whose pointer is quick to read
};

// The arrays of the image whose length follows the memory limit, as offsets from its start.
struct image_layout {
    uint32_t rules, modules, wrappers, readable, bitmaps, size;
    uint32_t thread_count, rule_count, module_count, wrapper_count; // `rule_count` is a power of two
};

// The system calls that the agent may make, as far as every thread's seccomp filter goes. It needs no other.
enum permit {
    PERMIT_WAIT = 1 << 0,         // futex, to wait for its lock; without it, it spins
    PERMIT_FOLLOW = 1 << 1,       // getpid and remap_file_pages, in a new child
    PERMIT_SEGMENT_SIZE = 1 << 2, // shmctl(IPC_STAT), after shmat
};

// The resource limits that the agent's mappings count against.
enum address_limit {
    LIMIT_ADDRESS_SPACE,
    LIMIT_DATA,
    LIMIT_LOCKED,
    ADDRESS_LIMITS
};

struct agent_settings {
    struct region *region;
    struct family *family; // NULL unless forks are followed
    struct region_layout layout;
    struct image_layout image;
    struct readable_table readable;
    uint64_t clock_gettime;                  // the vDSO's; 0 if there is none, and time stands still
    uint64_t clock_base_ns, clock_offset_ns; // the inspector's time at install; how far the target's is ahead
    uint64_t clock_words; // the coarse clock's two words in the vDSO's data; 0 if they were not found
    uint64_t loader;      // struct r_debug; 0 in a static program
    uint64_t seed;
    uint64_t stack_floor, stack_low; // how far the main stack can grow down, and how far we have seen it
    uint64_t heap_end;               // the break
    uint64_t least_limits[ADDRESS_LIMITS]; // under which the agent is too large
    uint32_t permits;
    uint16_t shows_thread_pointer, page_shift;
    uint32_t counting;   // what `state.counting` is while it is on
    uint32_t generation; // rises when a cached unwind rule may be wrong
    uint32_t
        stack_cache_generation; // rises with that, and when a remembered stack may no longer be there to read
    uint32_t module_count, wrapper_count;
    uint16_t has_our_library;
    uint16_t frame_pointers; // code without unwind tables is taken to keep them
    struct agent_script script;
};

struct agent_config {
    struct agent_settings settings;
    uint64_t script_facts[SCRIPT_FACT_BYTES / 8];
    struct hook hooks[AGENT_HOOKS];
};

// ---- State

#define THREAD_RELEASED 1
// A hook's own frame, with the return address of any call that it makes, is within this much below its mark.
#define HOOK_FRAME_BYTES 768

struct thread {
    uint64_t pointer; // its thread pointer; 0 in an unused record, THREAD_RELEASED in one that can be reused
    uint64_t busy;    // while it is inside a hook, the caller's stack pointer
    int64_t until_sample;
    uint64_t sample_bytes; // what `until_sample` was drawn for
    uint64_t last_block;
    struct thread_buffer *thread_buffer; // or NULL
    const struct hook *unmarked;         // the last through which it passed with no mark
    uint64_t random;
    // The slot of the block that it freed last, which it keeps for the next one: 0, or its index plus 1.
    uint64_t spare_slot, spare_bucket;
    uint32_t cost_ns, charged_interval; // not yet charged; the interval at the last charge
    uint32_t last_node;                 // in which it found a block last; one of `spare_bucket`
    uint32_t now;                       // the time, for as long as...
    uint64_t clock_seen;                // ...the kernel's clock words give this
    uint32_t in_pool;                   // the hook that it is inside is a pool's
    uint32_t reading;                   // it is following the program's pointers, to find a site
    uint64_t
        nested_calls[2]; // the latest that unwinding showed to be inside a hook: see abandoned_call_key()
} __attribute__((aligned(64)));

struct thread_slot {
    uint64_t pointer;
    struct thread *thread;
};

#define THREAD_SLOT_BITS 13

struct cached_rule {
    uint64_t check; // key ^ rule, so that a torn entry matches nothing
    uint64_t rule;
};

// A System V segment that the program has created lately: shmat() does not tell the size.
#define KNOWN_SEGMENTS 16

struct known_segment {
    uint64_t id_plus_one, size;
};

struct agent_state {
    uint32_t counting; // the switch
    uint32_t settled;  // 0 in a child that has not yet looked for a slot
    uint32_t thread_count, released_threads, thread_buffer_count;
    uint32_t lock, range_serial;
    uint64_t lock_holder; // its thread pointer
    uint32_t has_sampled;
    uint64_t replaced_bytes; // of blocks that were freed unseen. Once there are any, each allocation looks
    struct known_segment segments[KNOWN_SEGMENTS];
    struct thread_slot thread_slots[1 << THREAD_SLOT_BITS] __attribute__((aligned(64)));
    uint64_t known_pages[KNOWN_PAGES]; // seen readable
    uint8_t misses[REGION_STRETCHES];  // frees in a stretch that has no shadow
    struct thread threads[];           // from index 1
};

// Offsets in the image. agent.ld places the code's view of them.
#define IMAGE_CODE 0x3000UL
#define IMAGE_READER (IMAGE_TRAMPOLINES - 0x2000)
#define IMAGE_PAGES(bytes) (((bytes) + PAGE_BYTES_MAX - 1) & -PAGE_BYTES_MAX)
#define IMAGE_TRAMPOLINES IMAGE_PAGES(0x1b000)
#define IMAGE_CONFIG (IMAGE_TRAMPOLINES + IMAGE_PAGES(0x8000))
#define IMAGE_STATE (IMAGE_CONFIG + IMAGE_PAGES(0x4000))
#define IMAGE_FRAMES (IMAGE_STATE + 0x1000) // where its unwind tables are linked; they are not put there

_Static_assert(sizeof(struct manifest) <= IMAGE_CODE &&
                   sizeof(struct agent_config) <= IMAGE_STATE - IMAGE_CONFIG &&
                   sizeof(struct thread) == 128 && sizeof(struct agent_settings) == 432,
               "move the offsets, here and in agent.ld, and raise REGION_VERSION");
