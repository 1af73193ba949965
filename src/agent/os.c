#include "agent/os.h"

#include <asm/unistd.h>
#include <linux/futex.h>
#include <linux/shm.h>
#include <linux/time.h>

#include "agent/budget.h"

#define SPINS 200
#define WAIT_TICKS 50
#define WAIT_ROUNDS_MAX 50000 // where there is no clock

uint32_t os_ticks(void)
{
    int (*read_clock)(int, struct timespec *) = (void *)config.settings.clock_gettime;
    struct timespec now;
    if (unlikely(!read_clock))
        return 0;
    read_clock(CLOCK_MONOTONIC_COARSE, &now); // the vDSO serves a coarse clock without the kernel
    uint64_t ns = now.tv_sec * 1000000000ULL + now.tv_nsec - config.settings.clock_offset_ns;
    uint64_t ticks = (ns - config.settings.clock_base_ns) >> TICK_SHIFT;
    return ticks < TICK_MAX ? (uint32_t)ticks : TICK_MAX;
}

// Sleeps for `ms` at most, unless `word` has changed from 1.
static bool sleep_on(uint32_t *word, uint32_t ms)
{
    struct timespec pause = {.tv_nsec = ms * 1000000L};
    if (!(LOAD(config.settings.permits) & PERMIT_WAIT))
        return false;
    cpu_syscall(__NR_futex, (long)word, FUTEX_WAIT_PRIVATE, 1, (long)&pause, 0, 0);
    return true;
}

bool os_nap(uint32_t ms)
{
    return sleep_on(&(uint32_t){1}, ms);
}

uint64_t os_segment_bytes(uint32_t id)
{
    struct shmid64_ds segment;
    segment.shm_segsz = 0;
    if (LOAD(config.settings.permits) & PERMIT_SEGMENT_SIZE)
        cpu_syscall(__NR_shmctl, id, IPC_STAT, (long)&segment, 0, 0, 0);
    return segment.shm_segsz;
}

// With `take`, it also sets the word to 1.
static bool is_soon_zero(uint32_t *word, bool take)
{
    for (unsigned spins = 0; spins < SPINS; spins++) {
        if (!LOAD(*word) && (!take || SWAP_IF(*word, 0, 1)))
            return true;
        cpu_relax();
    }
    return false;
}

static bool await_zero(uint32_t *word, bool take)
{
    if (likely(is_soon_zero(word, take)))
        return true;
    uint32_t began = os_ticks();
    for (unsigned rounds = 0; rounds < WAIT_ROUNDS_MAX && os_ticks() - began < WAIT_TICKS; rounds++) {
        sleep_on(word, 1);
        if (is_soon_zero(word, take))
            return true;
    }
    return false;
}

bool os_await_zero(uint32_t *word)
{
    return await_zero(word, false);
}

bool os_lock(void)
{
    if (likely(await_zero(&state.lock, true))) {
        STORE(state.lock_holder, os_thread_pointer());
        return true;
    }
    budget_note(SHORTAGE_LOCK);
    region_drop();
    return false;
}

void os_unlock(void)
{
    STORE(state.lock_holder, 0);
    STORE(state.lock, 0);
}

void *memcpy(void *to, const void *from, size_t size)
{
    cpu_copy(to, from, size);
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    cpu_fill(to, byte, size);
    return to;
}
