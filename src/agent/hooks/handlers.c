// What runs in place of the allocator's functions. A call that we do not count goes on by a tail jump,
// which leaves no agent frame on the stack; so does every call that may throw.
#include "agent/budget.h"
#include "agent/counting/count.h"
#include "agent/thread.h"

typedef uint64_t function(uint64_t, uint64_t, uint64_t, uint64_t);

#define HANDLER(name)                                                                                    \
    uint64_t name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook, uint64_t bp); \
    __attribute__((noinline)) uint64_t name(uint64_t a, uint64_t b, uint64_t c, uint64_t d,              \
                                            const struct hook *hook, __attribute__((unused)) uint64_t bp)

#define ORIGINAL() ((function *)hook->original)(a, b, c, d)
#define CALLER_SP() ((uint64_t)__builtin_dwarf_cfa())
#define CALLER() CALLER_AT(CALLER_SP(), bp, (uint64_t)__builtin_return_address(0))
#define ARGUMENT(n) ((n) == 1 ? a : (n) == 2 ? b : (n) == 3 ? c : d)
#define SIZE() product(ARGUMENT(hook->size_arg), hook->count_arg ? ARGUMENT(hook->count_arg) : 1)

INLINE uint64_t product(uint64_t size, uint64_t count)
{
    return __builtin_mul_overflow(size, count, &size) ? UINT64_MAX : size;
}

// The thread, now marked, if this allocation is the outermost call and can be counted.
INLINE struct thread *begin(struct caller caller)
{
    struct thread *thread = thread_current();
    if (unlikely(!thread)) {
        if (state.counting)
            region_drop();
        return NULL;
    }
    if (thread_is_nested(thread, caller))
        return NULL;
    thread_enter(thread, caller.sp);
    return thread;
}

// `state.counting` is read again: we may have been detached, or forked by a signal handler, meanwhile.
INLINE void finish(struct thread *thread, uint64_t block, uint64_t size, struct caller caller)
{
    if (likely(block && LOAD(state.counting)) && !count_skips(thread, size))
        count_alloc(thread, block, size, caller);
    thread_leave(thread);
}

// Whether an allocation falls between two samples, and can go on with no mark on its thread.
INLINE bool passes(struct thread *thread, const struct hook *hook, uint64_t size)
{
    if (unlikely(size - 1 >= hook->leaf_bytes || !count_skips(thread, size)))
        return false;
    thread->unmarked = hook;
    return true;
}

HANDLER(follow_alloc)
{
    struct thread *thread = begin(CALLER());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t size = SIZE(), block = ORIGINAL();
    finish(thread, block, size, CALLER());
    return block;
}

// The outermost call on a known thread, while every block counts. No function that comes here has a fourth
// argument, so `d` is the thread.
INLINE uint64_t allocate_exact(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                               struct caller caller, uint64_t size)
{
    struct thread *thread = (struct thread *)d;
    thread_enter(thread, caller.sp);
    uint64_t block = ORIGINAL();
    if (likely(block && LOAD(state.counting) && !REGION->control.sample_bytes)) {
        count_exact_alloc(thread, block, size, caller);
        thread_leave(thread);
    } else {
        finish(thread, block, size, caller);
    }
    return block;
}

HANDLER(exact_malloc)
{
    return allocate_exact(a, b, c, d, hook, CALLER(), a);
}

HANDLER(exact_table_malloc)
{
    return allocate_exact(a, b, c, d, hook, CALLER(), b);
}

// Only picks the routine to tail-call, and so needs no stack frame.
INLINE uint64_t allocate(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook, uint64_t bp,
                         uint64_t size, typeof(exact_malloc) *exact)
{
    struct thread *thread;
    if (unlikely(!thread_is_at_hand(&thread)))
        return follow_alloc(a, b, c, d, hook, bp);
    if (!REGION->control.sample_bytes)
        return exact(a, b, c, (uint64_t)thread, hook, bp);
    return likely(passes(thread, hook, size)) ? ORIGINAL() : follow_alloc(a, b, c, d, hook, bp);
}

HANDLER(handle_malloc)
{
    return allocate(a, b, c, d, hook, bp, a, exact_malloc);
}

HANDLER(handle_table_malloc)
{
    return allocate(a, b, c, d, hook, bp, b, exact_table_malloc);
}

HANDLER(handle_alloc)
{
    struct thread *thread;
    return thread_is_at_hand(&thread) && passes(thread, hook, SIZE()) ? ORIGINAL()
                                                                      : follow_alloc(a, b, c, d, hook, bp);
}

HANDLER(handle_output)
{
    struct thread *thread = begin(CALLER());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t size = SIZE(), failure = ORIGINAL();
    finish(thread, (int)failure ? 0 : *(const uint64_t *)a, size, CALLER());
    return failure;
}

HANDLER(handle_new)
{
    struct thread *thread = begin(CALLER());
    if (unlikely(!thread))
        return ORIGINAL();
    function *substitute = (function *)hook->substitute;
    uint64_t size = unlikely(hook->pool_arg | hook->count_arg) ? SIZE() : a;
    uint64_t block = unlikely(hook->align_arg | hook->pool_arg)
                         ? substitute(hook->align_arg ? b : a, size, 0, 0)
                         : substitute(size, b, 0, 0);
    finish(thread, block, size, CALLER());
    return likely(block) ? block : ORIGINAL();
}

HANDLER(handle_string)
{
    struct thread *thread = begin(CALLER());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t string = ORIGINAL(), size = 0;
    uint64_t block = hook->block_arg && ARGUMENT(hook->block_arg) ? 0 : string;
    while (block && ((const volatile char *)block)[size++]) // volatile, or it becomes a call to strlen
        continue;
    finish(thread, block, size, CALLER());
    return string;
}

// For a call that we do not follow: on a thread without a record, or inside a pool's function, which may let
// go of a block that counts. We cannot wait for the result, so the block is taken to be gone.
static __attribute__((noinline)) void forget(uint64_t block)
{
    struct thread *thread = thread_current();
    if (state.counting && (!thread || thread->in_pool))
        count_free(thread, block);
}

// `block` is the argument that holds the old block.
INLINE uint64_t reallocate(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                           struct caller caller, uint64_t block, bool may_throw)
{
    struct thread *thread = begin(caller);
    if (unlikely(!thread)) {
        forget(block);
        return ORIGINAL();
    }
    struct held old = count_take(block);
    uint64_t size = SIZE(), moved = may_throw ? ((function *)hook->substitute)(a, size, 0, 0) : ORIGINAL();
    if (likely(LOAD(state.counting))) {
        if (moved || (!size && hook->zero_frees) || hook->failure_frees)
            count_settle(thread, block, old);
        else
            count_put_back(thread, block, old);
    }
    finish(thread, moved, size, caller);
    return may_throw && unlikely(!moved) ? ORIGINAL() : moved;
}

HANDLER(handle_realloc)
{
    return reallocate(a, b, c, d, hook, CALLER(), a, false);
}

HANDLER(handle_new_realloc)
{
    return reallocate(a, b, c, d, hook, CALLER(), a, true);
}

HANDLER(handle_table_realloc)
{
    return reallocate(a, b, c, d, hook, CALLER(), b, false);
}

// xallocx(block, size, extra, flags) has succeeded if the block now holds `size`.
HANDLER(handle_resize)
{
    struct thread *thread = begin(CALLER());
    if (unlikely(!thread))
        return ORIGINAL();
    uint64_t usable = ORIGINAL();
    bool resized = usable >= b && LOAD(state.counting);
    if (resized)
        count_free(thread, a);
    finish(thread, resized ? a : 0, usable - b < c ? usable : b + c, CALLER());
    return usable;
}

// For the outermost call on a known thread. The mark stays for the whole call, which may lead to other
// functions that we patch.
INLINE uint64_t free_marked(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                            uint64_t block, struct thread *thread)
{
    thread_enter(thread, CALLER_SP());
    count_free(thread, block);
    if (unlikely(hook->passes_on)) {
        thread_leave(thread);
        return ORIGINAL();
    }
    uint64_t result = ORIGINAL();
    thread_leave(thread);
    return result;
}

static __attribute__((noinline)) uint64_t follow_free(uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                                                      const struct hook *hook, uint64_t block)
{
    struct thread *thread = thread_current();
    uint64_t bp =
        *(const uint64_t *)__builtin_frame_address(0); // the caller's, since only tail calls lead here
    if (unlikely(!thread || thread_is_nested(thread, CALLER()))) {
        forget(block);
        return ORIGINAL();
    }
    return free_marked(a, b, c, d, hook, block, thread);
}

// The next three are for a function with `leaf_bytes`. None of those has a third argument.
static __attribute__((noinline)) uint64_t searching_free(uint64_t a, uint64_t b, struct thread *thread,
                                                         const struct hook *hook, uint64_t block)
{
    return free_marked(a, b, 0, 0, hook, block, thread);
}

// A small block needs no mark while the function runs.
INLINE uint64_t shadow_free(uint64_t a, uint64_t b, struct thread *thread, const struct hook *hook,
                            uint64_t block, uint64_t *place)
{
    thread_enter(thread, CALLER_SP());
    bool counted = count_free_at_once(thread, block, place, hook->leaf_bytes);
    thread_leave(thread);
    return likely(counted) ? ((uint64_t(*)(uint64_t, uint64_t))hook->original)(a, b)
                           : searching_free(a, b, thread, hook, block);
}

static __attribute__((noinline)) uint64_t leaf_free(uint64_t a, uint64_t b, const struct hook *hook,
                                                    uint64_t block)
{
    struct thread *thread;
    uint64_t *place;
    if (unlikely(!thread_is_at_hand(&thread)))
        return follow_free(a, b, 0, 0, hook, block);
    return shadow_find(block, &place) ? shadow_free(a, b, thread, hook, block, place)
                                      : searching_free(a, b, thread, hook, block);
}

// While sampling, most frees that the filter lets through are only near a block that counts.
static __attribute__((noinline)) uint64_t sampled_free(uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                                                       const struct hook *hook, uint64_t block)
{
    return unlikely(count_may_hold(block)) ? follow_free(a, b, c, d, hook, block) : ORIGINAL();
}

INLINE uint64_t release(uint64_t a, uint64_t b, uint64_t c, uint64_t d, const struct hook *hook,
                        uint64_t block)
{
    if (unlikely(!state.counting) || likely(count_ignores(block)) || !block)
        return ORIGINAL();
    if (REGION->control.sample_bytes)
        return sampled_free(a, b, c, d, hook, block);
    return likely(hook->leaf_bytes) ? leaf_free(a, b, hook, block) : follow_free(a, b, c, d, hook, block);
}

HANDLER(handle_free)
{
    return release(a, b, c, d, hook, a);
}

HANDLER(handle_table_free)
{
    return release(a, b, c, d, hook, b);
}
