#include "analysis/native_paths.h"

#include "analysis/native_heap.h"
#include "heap/kinds.h"
#include "heap/references.h"

#include <string.h>

#define PATH_STEPS_MAX 1000UL

struct inquiry {
    const struct object_request *request;
    struct object_list *list;
    struct heap_scan *heap_scan;
    struct kinds kinds;
    uint32_t block; // the one that pointers are sought to; NO_BLOCK if the id is in none
    struct range sought;
    uint64_t found_at; // the first such pointer in what was scanned last; or 0
    bool rooted;
};

static void look_at_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct inquiry *inquiry = context;
    for (size_t i = 0; i < count && !inquiry->found_at; i++)
        if (range_holds(inquiry->sought, untagged(words[i])))
            inquiry->found_at = address + i * WORD;
    const char *unaligned =
        inquiry->found_at ? NULL : memmem(words, count * WORD, &inquiry->sought.start, WORD);
    if (unaligned)
        inquiry->found_at = address + (uint64_t)(unaligned - (const char *)words);
}

static void seek(struct inquiry *inquiry, uint32_t block)
{
    inquiry->block = block;
    if (block != NO_BLOCK)
        inquiry->sought = blocks_reach(&inquiry->heap_scan->heap.blocks, block);
}

static bool look_in(struct inquiry *inquiry, uint32_t block)
{
    inquiry->found_at = 0;
    return space_scan(inquiry->heap_scan->space, blocks_range(&inquiry->heap_scan->heap.blocks, block),
                      look_at_words, inquiry);
}

static void add_block(struct inquiry *inquiry, uint32_t block)
{
    struct range range = blocks_range(&inquiry->heap_scan->heap.blocks, block);
    scoped_free char *field = inquiry->found_at ? xasprintf("+0x%lx", inquiry->found_at - range.start) : NULL;
    object_list_add(inquiry->list, (struct object_row){.id = range.start,
                                                       .type = kinds_of(&inquiry->kinds, range)->name,
                                                       .field = field,
                                                       .size_bytes = (int64_t)range_bytes(range)});
}

static void add_root(struct inquiry *inquiry, struct root root)
{
    scoped_free char *name = root_describe(inquiry->heap_scan, root);
    object_list_add(inquiry->list, (struct object_row){.type = "root", .field = name, .size_bytes = UNKNOWN});
}

static bool begin(struct inquiry *inquiry, struct heap_scan *scan)
{
    inquiry->heap_scan = scan;
    kinds_deinit(&inquiry->kinds); // a scan may be tried again
    kinds_init(&inquiry->kinds, scan);
    seek(inquiry, blocks_find(&scan->heap.blocks, inquiry->request->id));
    return inquiry->block != NO_BLOCK;
}

static void offer_referring_root(void *context, struct root root, uint32_t block)
{
    struct inquiry *inquiry = context;
    if (block == inquiry->block && inquiry->list->total++ < inquiry->request->limit)
        add_root(inquiry, root);
}

static void note_lost(const struct inquiry *inquiry, const char *reason)
{
    struct notes *notes = &inquiry->list->notes;
    bool unsure = inquiry->heap_scan->lacks_memory;
    notes->incomplete |= unsure;
    notes_add(notes, "%s%s", reason, unsure ? ", but memory that is missing may hold it" : ": it is lost");
    if (!unsure)
        native_note_unseen(inquiry->heap_scan, notes);
}

static bool find_referrers(struct heap_scan *scan, void *context, struct error *err)
{
    (void)err;
    struct inquiry *inquiry = context;
    if (!begin(inquiry, scan))
        return true;
    if (!roots_each(scan, offer_referring_root, inquiry))
        return false;
    for (uint32_t i = 0, count = blocks_count(&scan->heap.blocks); i < count; i++) {
        if ((i % BLOCKS_A_STEP == 0 && !scan_step("looking for pointers", i, count)) || !look_in(inquiry, i))
            return false;
        if (inquiry->found_at && i != inquiry->block && inquiry->list->total++ < inquiry->request->limit)
            add_block(inquiry, i);
    }
    if (!inquiry->list->total)
        note_lost(inquiry, "nothing points to this block");
    return true;
}

static void offer_first_root(void *context, struct root root, uint32_t block)
{
    struct inquiry *inquiry = context;
    if (block == inquiry->block && !inquiry->rooted)
        add_root(inquiry, root);
    inquiry->rooted |= block == inquiry->block;
}

// `path` runs from the block back to the one that a root points at. A long one loses its middle.
static bool add_path(struct inquiry *inquiry, const uint32_t *path, size_t length)
{
    size_t room = MAX(MIN(inquiry->request->limit, PATH_STEPS_MAX), 3) - 1;
    seek(inquiry, path[length - 1]);
    if (!roots_each(inquiry->heap_scan, offer_first_root, inquiry))
        return false;
    for (size_t step = length; step-- > 0;) {
        if (step >= room / 2 && length - step > room - room / 2)
            continue;
        inquiry->found_at = 0;
        seek(inquiry, step ? path[step - 1] : NO_BLOCK);
        if (step && !look_in(inquiry, path[step]))
            return false;
        add_block(inquiry, path[step]);
    }
    if (length > room)
        notes_add(&inquiry->list->notes, "%zu steps in the middle of the path are left out", length - room);
    return true;
}

static bool find_path(struct heap_scan *scan, void *context, struct error *err)
{
    struct inquiry *inquiry = context;
    SCOPED(graph_deinit) struct graph graph = {.shortest = true};
    if (!begin(inquiry, scan))
        return true;
    if (!references_read(&graph, scan, err))
        return false;
    graph_mark(&graph);
    if (graph_is_lost(&graph, inquiry->block)) {
        note_lost(inquiry, "no root reaches this block");
        return true;
    }
    scoped_vec VEC(uint32_t) path = {0};
    for (uint32_t block = inquiry->block; block != NO_BLOCK; block = graph.via[block])
        vec_push(&path, block);
    return add_path(inquiry, path.items, path.count);
}

static bool inquire(struct target *target, struct inquiry inquiry, heap_scan_work *work, struct error *err)
{
    scoped_heap_scan struct heap_scan scan = {0};
    struct heap_scan_options options = native_walk_options(inquiry.request->terms);
    options.mode = HEAP_SCAN_STOPPED;
    options.seeks_path = work == find_path;
    options.work = work;
    options.context = &inquiry;
    bool ok = native_scan(target, &scan, options, &inquiry.list->notes, err) &&
              native_block(&scan, inquiry.request->id, &inquiry.block, err);
    kinds_deinit(&inquiry.kinds);
    return ok;
}

bool native_referrers(struct target *target, const struct object_request *request, struct object_list *list,
                      struct error *err)
{
    return inquire(target, (struct inquiry){.request = request, .list = list}, find_referrers, err);
}

bool native_roots(struct target *target, const struct object_request *request, struct object_list *list,
                  struct error *err)
{
    return inquire(target, (struct inquiry){.request = request, .list = list}, find_path, err);
}
