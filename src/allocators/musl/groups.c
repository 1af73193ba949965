// Finding malloc's context among the variables, and from it every group.
#include "allocators/musl/layout.h"
#include "allocators/search.h"

#include <string.h>

const uint16_t musl_class_sizes[MUSL_CLASSES] = {
    1,   2,   3,   4,    5,    6,    7,    8,    9,    10,   12,   15,   18,   20,   25,   31,
    36,  42,  50,  63,   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,  409,  511,
    584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191,
};

bool musl_has_mallocng(struct space *space, struct module *module)
{
    return search_constants(space, module, musl_class_sizes, sizeof musl_class_sizes);
}

struct context_search {
    struct space *space;
    struct musl_heap *heap;
};

// The context and each page of metas begin with the same random number.
static void look_for_context(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    const struct context_search *search = context;
    struct musl_heap *heap = search->heap;
    for (size_t i = 0; i < count && !heap->address; i++) {
        if (!words[i] || words[i] % MUSL_PAGE)
            continue;
        uint64_t start = address + i * WORD - offsetof(struct musl_context, first_page);
        uint64_t secret = space_word(search->space, start);
        if (secret && space_number(search->space, start + offsetof(struct musl_context, is_ready), 4) == 1 &&
            space_word(search->space, words[i]) == secret &&
            space_word(search->space, words[i] + offsetof(struct musl_meta_page, count)) == METAS_A_PAGE) {
            heap->address = start;
            space_read(search->space, start, &heap->context, sizeof heap->context);
        }
    }
}

static void note_fault(struct musl_heap *heap, const char *what, uint64_t address)
{
    if (heap->fault.kind == ERROR_NONE)
        error_again(&heap->fault, "%s at %#lx", what, address);
}

static void add_group(struct musl_heap *heap, const struct musl_meta *meta, uint64_t address)
{
    uint64_t slots = (uint64_t)meta->last_slot + 1, mapped = (uint64_t)meta->mapped_pages * MUSL_PAGE;
    bool is_one_block = mapped && slots == 1, has_class = meta->size_class < MUSL_CLASSES;
    uint64_t needed = has_class ? MUSL_UNIT + slots * musl_class_sizes[meta->size_class] * MUSL_UNIT : 0;
    uint64_t bytes = mapped ?: needed;
    uint32_t all = (uint32_t)((1ULL << slots) - 1), unused = meta->available | meta->freed;
    if (meta->group % (mapped ? MUSL_PAGE : MUSL_UNIT) || meta->group >= ADDRESS_LIMIT ||
        bytes >= ADDRESS_LIMIT - meta->group || unused & ~all ||
        (is_one_block ? !has_class && meta->size_class != CLASS_MAPPED : !has_class || needed > bytes)) {
        note_fault(heap, "an impossible group is described", address);
        return;
    }
    vec_push(&heap->groups, (struct group){.range = {meta->group, meta->group + bytes},
                                           .meta = address,
                                           .in_use = all & ~unused,
                                           .slots = (uint8_t)slots,
                                           .size_class = meta->size_class,
                                           .is_mapped = mapped,
                                           .is_nested = !mapped && meta->is_freeable});
}

static bool read_metas(struct heap *common, struct space *space, struct error *err)
{
    struct musl_heap *heap = common->state;
    struct musl_meta_page page;
    // A chain that loops comes back to `mark`, which moves on at each power of two.
    for (uint64_t at = heap->context.first_page, count = 1, mark = 0; at; at = page.next, count++) {
        if (count % 256 == 0 && !scan_step("finding the heap", count, 0))
            return error_cancelled(err);
        memcpy(&page, space_stream(space, round_down(at, MUSL_PAGE)), sizeof page);
        if (at % MUSL_PAGE || at == mark || page.secret != heap->context.secret) {
            note_fault(heap, "the list of groups breaks off", at);
            return true;
        }
        mark = count & (count - 1) ? mark : at;
        ranges_append(&common->metadata, (struct range){at, at + MUSL_PAGE});
        for (size_t i = 0; i < METAS_A_PAGE; i++)
            if (page.metas[i].group)
                add_group(heap, &page.metas[i], at + offsetof(struct musl_meta_page, metas[i]));
        if (at == heap->context.last_page)
            return true;
    }
    note_fault(heap, "the list of groups stops before its last page", heap->context.last_page);
    return true;
}

// Drops the groups that lie where they cannot.
static void list_areas(struct heap *common)
{
    struct musl_heap *heap = common->state;
    uint64_t end = 0, blocks = 0, bytes = 0;
    size_t kept = 0;
    vec_each (group, &heap->groups) {
        if (group->is_nested ? group->range.end > end : group->range.start < end) {
            note_fault(heap, "a group is out of place", group->range.start);
            continue;
        }
        // A mapping of one page may hold a nested group.
        bool is_one_block =
            group->is_mapped && group->slots == 1 && group->in_use && range_bytes(group->range) > MUSL_PAGE;
        if (!group->is_nested) {
            heap_add_area(common, group->range, is_one_block);
            if (group->is_mapped && !is_one_block)
                vec_push(&common->slabs, group->range);
            end = group->range.end;
            bytes += is_one_block ? 0 : range_bytes(group->range);
        }
        blocks += is_one_block ? 0 : (uint64_t)__builtin_popcount(group->in_use);
        heap->groups.items[kept++] = *group;
    }
    heap->groups.count = kept;
    heap->blocks_a_byte = (double)blocks / (double)MAX(bytes, 1);
}

bool musl_locate(struct heap *common, struct space *space, struct error *err)
{
    struct musl_heap *heap = common->state = xcalloc(1, sizeof *heap);
    common->header_bytes = SLOT_HEADER;
    if (!search_variables(space, common->module, look_for_context, &(struct context_search){space, heap}))
        return error_cancelled(err);
    if (!heap->address)
        return musl_has_mallocng(space, common->module) ||
               error_set(err, "this musl's heap has an unknown layout; only the malloc of musl 1.2 is known, "
                              "which a static program has only if it calls free()");
    vec_push(&common->metadata, (struct range){heap->address, heap->address + sizeof heap->context});
    if (!read_metas(common, space, err))
        return false;
    vec_sort(&heap->groups, range_compare);
    list_areas(common);
    return true;
}
