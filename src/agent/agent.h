// What every part of the agent shares. It runs inside the target's allocator calls, on any thread: it
// has no libc, no TLS and no floating point, and keeps errno. It waits for the inspector only in
// hooks/loader.c.
#pragma once

#include "agent/hints.h"
#include "agent/image.h"

// With everything hidden, no address goes through a table that someone would have to fill in.
#if !__STDC_HOSTED__ // unit tests link parts of the agent with libc
#pragma GCC visibility push(hidden)
#endif

extern struct agent_config config;
extern struct agent_state state;

// Shared words are read and written once. A load acquires, a store releases, and the next two are full
// barriers. doc/ordering.md says what each protocol needs of them.
#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define ADD(word, value) FULL(__atomic_fetch_add(&(word), value, __ATOMIC_ACQ_REL))
#define SWAP_IF(word, expected, value) FULL(__sync_bool_compare_and_swap(&(word), expected, value))
// On arm64 a later access can pass the store of an atomic update, even of a sequentially consistent one.
#define FULL(update)                    \
    ({                                  \
        __auto_type updated = (update); \
        cpu_announce();                 \
        updated;                        \
    })
#define BARRIER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define REGION (config.settings.region)
#define LAYOUT (config.settings.layout)
#define REGION_ARRAY(type, name) ((type *)((char *)REGION + LAYOUT.name))
#define IMAGE (config.settings.image)
#define IMAGE_ARRAY(type, name) ((type *)((uint64_t)&config - IMAGE_CONFIG + IMAGE.name))

// Where a patched function was called from: `sp` is the caller's, just above any return address.
struct caller {
    uint64_t sp, bp;
#if CPU_HAS_LINK_REGISTER
    uint64_t ip;
#endif
};

#if CPU_HAS_LINK_REGISTER
#define CALLER_AT(sp_, bp_, ip_) ((struct caller){.sp = (sp_), .bp = (bp_), .ip = (ip_)})
#define CALLER_IP(caller) ((caller).ip)
#else
#define CALLER_AT(sp_, bp_, ip_) ((struct caller){.sp = (sp_), .bp = (bp_)})
#define CALLER_IP(caller) (*(const uint64_t *)((caller).sp - 8))
#endif

// The kernel's, which is a constant where the processor has only one.
#define PAGE_BYTES (PAGE_BYTES_MAX == 4096 ? 4096UL : 1UL << config.settings.page_shift)

// Our own code, a script reader's, or a trampoline in the image.
INLINE bool agent_holds_code(uint64_t address)
{
    return address - ((uint64_t)&config - IMAGE_CONFIG) < IMAGE_CONFIG;
}

INLINE uint64_t mix(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)value * GOLDEN;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// From now on, a thread that unmaps memory waits until this one has stored 0 there.
INLINE void thread_begin_reading(struct thread *thread)
{
    thread->reading = 1;
    cpu_announce();
}
