// What runs in place of the allocator's functions. A call that we do not count goes on by a tail jump,
// which leaves nothing of ours on the stack; so does every call that may throw.
#include "agent/count.h"
#include "agent/thread.h"

typedef uint64_t function(uint64_t, uint64_t, uint64_t, uint64_t);

#define HANDLER(name)                                                                                    \
    uint64_t name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook, uint64_t bp); \
    __attribute__((noinline)) uint64_t name(uint64_t a, uint64_t b, uint64_t c, uint64_t d,              \
                                            const struct hook *hook, __attribute__((unused)) uint64_t bp)

#define ORIGINAL() ((function *)hook->original)(a, b, c, d)
#define CALLER_SP() ((uint64_t)__builtin_dwarf_cfa())
#define CALLER() ((struct caller){.sp = CALLER_SP(), .bp = bp})
#define ARGUMENT(n) ((n) == 1 ? a : (n) == 2 ? b : (n) == 3 ? c : d)
#define SIZE() product(ARGUMENT(hook->size_arg), hook->count_arg ? ARGUMENT(hook->count_arg) : 1)

INLINE uint64_t product(uint64_t size, uint64_t count)
{
    return __builtin_mul_overflow(size, count, &size) ? UINT64_MAX : size;
}

// The thread, now marked, if this allocation is the outermost call and can be counted.
INLINE struct thread *begin(uint64_t sp)
{
    struct thread *thread = thread_current();
    if (unlikely(!thread)) {
        if (state.counting)
            region_drop();
        return NULL;
    }
    if (thread_is_nested(thread, sp))
        return NULL;
    thread_enter(thread, sp);
    return thread;
}

// The switch is read again: we may have been detached, or forked by a signal handler, meanwhile.
INLINE void finish(struct thread *thread, uint64_t block, uint64_t size, struct caller caller)
{
    if (likely(block && LOAD(state.counting)) && !count_skips(thread, size))
        count_alloc(thread, block, size, caller);
    thread_leave(thread);
}

// Whether an allocation falls between two samples, and can go on with no mark on its thread.
INLINE bool passes(const struct hook *hook, uint64_t size)
{
    if (!state.counting || !REGION->control.sample_bytes || size - 1 >= hook->leaf_bytes)
        return false;
    struct thread *thread = thread_in_usual_place();
    if (unlikely(!thread || thread->busy || !count_skips(thread, size)))
        return false;
    thread->unmarked = hook;
    return true;
}

// `size` is the argument that holds it.
INLINE uint64_t allocate(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                         struct caller caller, uint64_t size)
{
    struct thread *thread = begin(caller.sp);
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t block = ORIGINAL();
    finish(thread, block, size, caller);
    return block;
}

HANDLER(follow_malloc)
{
    return allocate(a, b, c, d, hook, CALLER(), a);
}

HANDLER(handle_malloc)
{
    return passes(hook, a) ? ORIGINAL() : follow_malloc(a, b, c, d, hook, bp);
}

HANDLER(follow_table_malloc)
{
    return allocate(a, b, c, d, hook, CALLER(), b);
}

HANDLER(handle_table_malloc)
{
    return passes(hook, b) ? ORIGINAL() : follow_table_malloc(a, b, c, d, hook, bp);
}

HANDLER(handle_alloc)
{
    return allocate(a, b, c, d, hook, CALLER(), SIZE());
}

HANDLER(handle_output)
{
    struct thread *thread = begin(CALLER_SP());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t size = SIZE(), failure = ORIGINAL();
    finish(thread, (int)failure ? 0 : *(const uint64_t *)a, size, CALLER());
    return failure;
}

HANDLER(handle_new)
{
    struct thread *thread = begin(CALLER_SP());
    if (unlikely(!thread))
        return ORIGINAL();
    function *substitute = (function *)hook->substitute;
    uint64_t block = hook->align_arg ? substitute(b, a, 0, 0) : substitute(a, 0, 0, 0);
    finish(thread, block, a, CALLER());
    return likely(block) ? block : ORIGINAL();
}

// For a call that we do not follow: on a thread without a record, or inside a pool's function, which may let
// go of a block that counts. We cannot wait for the result, so the block is taken to be gone.
static __attribute__((noinline)) void forget(uint64_t block)
{
    struct thread *thread = thread_current();
    if (state.counting && (!thread || thread->in_pool))
        count_free(thread, block);
}

// `block` is the argument that holds the old one.
INLINE uint64_t reallocate(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                           struct caller caller, uint64_t block)
{
    struct thread *thread = begin(caller.sp);
    if (unlikely(!thread)) {
        forget(block);
        return ORIGINAL();
    }
    struct held old = count_take(block);
    uint64_t size = SIZE(), moved = ORIGINAL();
    if (likely(LOAD(state.counting))) {
        if (moved || (!size && hook->zero_frees))
            count_settle(thread, block, old);
        else
            count_put_back(thread, block, old);
    }
    finish(thread, moved, size, caller);
    return moved;
}

HANDLER(handle_realloc)
{
    return reallocate(a, b, c, d, hook, CALLER(), a);
}

HANDLER(handle_table_realloc)
{
    return reallocate(a, b, c, d, hook, CALLER(), b);
}

// xallocx(block, size, extra, flags) has succeeded if the block now holds `size`.
HANDLER(handle_resize)
{
    struct thread *thread = begin(CALLER_SP());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t usable = ORIGINAL();
    bool resized = usable >= b && LOAD(state.counting);
    if (resized)
        count_free(thread, a);
    finish(thread, resized ? a : 0, usable - b < c ? usable : b + c, CALLER());
    return usable;
}

static __attribute__((noinline)) uint64_t free_counted(uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                                                       const struct hook *hook, uint64_t block)
{
    struct thread *thread = thread_current();
    if (unlikely(!thread || thread_is_nested(thread, CALLER_SP()))) {
        forget(block);
        return ORIGINAL();
    }
    thread_enter(thread, CALLER_SP());
    count_free(thread, block);
    uint64_t result = ORIGINAL();
    thread_leave(thread);
    return result;
}

HANDLER(handle_free)
{
    if (!a || !state.counting || count_ignores(a))
        return ORIGINAL();
    return free_counted(a, b, c, d, hook, a);
}

HANDLER(handle_table_free)
{
    if (!b || !state.counting || count_ignores(b))
        return ORIGINAL();
    return free_counted(a, b, c, d, hook, b);
}
