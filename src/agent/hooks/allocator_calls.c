#include "agent/hooks/allocator_calls.h"

#include "agent/budget.h"
#include "agent/counting/count.h"
#include "agent/counting/free_range.h"

// The start of mi_heap_area_t: one page of a mimalloc heap.
struct heap_page {
    uint64_t blocks, reserved_bytes, committed_bytes;
};

static bool free_page(const void *heap, const struct heap_page *page, void *block, size_t size, void *thread)
{
    (void)heap, (void)block, (void)size;
    count_free_range(thread, page->blocks, page->blocks + page->committed_bytes);
    return true;
}

typedef bool heap_visit(uint64_t heap, bool each_block, typeof(free_page) *visitor, void *context);

// Only the allocator knows which blocks are in the heap: malloc can be directed to it, and realloc moves
// them.
static void destroy_heap(const struct call *call)
{
    heap_visit *visit = (heap_visit *)call->hook->substitute;
    if (!visit)
        budget_note(SHORTAGE_UNSEEN_FREES);
    else if (call->args[0])
        visit(call->args[0], false, free_page, call->notes.thread);
}

static uint64_t argument(const struct call *call, unsigned number, uint64_t otherwise)
{
    return number ? call->notes.args[number - 1] : otherwise;
}

static uint64_t referenced_block(const struct call *call)
{
    uint64_t reference = argument(call, call->hook->block_arg, 0);
    return reference ? *(const uint64_t *)reference : 0;
}

bool allocator_calls_before(struct call *call)
{
    if (call->hook->call == CALL_HEAP_DESTROY) {
        destroy_heap(call);
        return false;
    }
    if (call->hook->call == CALL_UNCOUNTED) {
        budget_note(SHORTAGE_UNCOUNTED_NEW);
        return false;
    }
    call->notes.old_address = call->hook->call == CALL_BLOCK_BY_REFERENCE
                                  ? referenced_block(call)
                                  : argument(call, call->hook->block_arg, 0);
    call->notes.old = count_take(call->notes.old_address);
    return true;
}

void allocator_calls_after(const struct call *call)
{
    const struct notes *notes = &call->notes;
    uint64_t size = argument(call, call->hook->size_arg, 0) * argument(call, call->hook->count_arg, 1);
    bool by_reference = call->hook->call == CALL_BLOCK_BY_REFERENCE;
    if (by_reference ? (int)call->result != 0 : !call->result) {
        count_put_back(notes->thread, notes->old_address, notes->old);
        return;
    }
    uint64_t block = by_reference ? referenced_block(call) : call->result;
    count_settle(notes->thread, notes->old_address, notes->old);
    if (block && !count_skips(notes->thread, size))
        count_alloc(notes->thread, block, size, call_caller(call));
}
