// A reset must find its pool's blocks, so they form a ring, whose links are entries of the block table.
// A member of the ring is a block's key, or the pool's own address.
#include "agent/hooks/pools.h"

#include "agent/budget.h"
#include "agent/counting/blocks.h"
#include "agent/counting/count.h"
#include "agent/os.h"

static uint64_t link_target(struct block link)
{
    return ((uint64_t)link.born << 32 | link.size_low) % KEY_NEXT;
}

// Gives the member that the link led to; 0 if there was none.
static uint64_t take_link(uint64_t member, uint64_t direction)
{
    return link_target(blocks_remove(member | direction, false));
}

static void put_link(uint64_t member, uint64_t direction, uint64_t to)
{
    if (!blocks_insert(member | direction, false,
                       block_make(member | direction, 0, (uint32_t)to, (uint32_t)(to >> 32))))
        region_drop();
}

// For members that have no links towards each other. A pool with no blocks has none at all.
static void join(uint64_t previous, uint64_t next)
{
    if (previous != next) {
        put_link(previous, KEY_NEXT, next);
        put_link(next, KEY_PREVIOUS, previous);
    }
}

static void leave_ring(uint64_t key)
{
    uint64_t previous = take_link(key, KEY_PREVIOUS), next = take_link(key, KEY_NEXT);
    if (previous && next) {
        take_link(previous, KEY_NEXT);
        take_link(next, KEY_PREVIOUS);
        join(previous, next);
    }
}

static void enter_ring(uint64_t pool, uint64_t key)
{
    uint64_t first = take_link(pool, KEY_NEXT) ?: pool;
    take_link(first, KEY_PREVIOUS);
    join(pool, key);
    join(key, first);
}

static void release(struct thread *thread, uint64_t key)
{
    struct held block = count_take(key);
    count_settle(thread, key, block);
    if (block.site && os_lock()) {
        leave_ring(key);
        os_unlock();
    }
}

// The lock is taken for each block, so that a large pool keeps nobody waiting.
static void release_all(struct thread *thread, uint64_t pool)
{
    for (bool more = true; more && os_lock();) {
        uint64_t slot = slot_find(pool | KEY_NEXT, false);
        uint64_t key = slot == NO_SLOT ? 0 : link_target(*slot_entry(slot));
        more = key & KEY_POOL && slot_find(key | KEY_PREVIOUS, false) != NO_SLOT;
        if (more)
            leave_ring(key);
        os_unlock();
        if (more)
            count_settle(thread, key, count_take(key));
    }
}

static uint64_t argument(const struct call *call, unsigned number, uint64_t otherwise)
{
    return number ? call->notes.args[number - 1] : otherwise;
}

// Without a pool argument there is one pool, which goes by an address that nothing has.
static uint64_t pool_of(const struct call *call)
{
    return argument(call, call->hook->pool_arg, 0) % KEY_POOL ?: KEY_POOL - 1;
}

bool pools_before(struct call *call)
{
    struct thread *thread = call->notes.thread;
    if (call->hook->call == CALL_POOL_FREE)
        release(thread, argument(call, call->hook->block_arg, 0) % KEY_POOL | KEY_POOL);
    else if (call->hook->call == CALL_POOL_RESET)
        release_all(thread, pool_of(call));
    thread->in_pool = call->hook->call == CALL_POOL_ALLOC;
    return thread->in_pool;
}

void pools_after(const struct call *call)
{
    struct thread *thread = call->notes.thread;
    uint64_t key = call->result | KEY_POOL;
    uint64_t size = argument(call, call->hook->size_arg, 0) * argument(call, call->hook->count_arg, 1);
    if (!call->result || call->result >= KEY_POOL)
        return;
    release(thread, key); // the pool may have taken it back in a way that we do not see
    if (!count_skips(thread, size) && count_alloc(thread, key, size, call_caller(call)) && os_lock()) {
        enter_ring(pool_of(call), key);
        os_unlock();
    }
}
