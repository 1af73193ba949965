// `heap` and `heap sizes`.
#include "analysis/native_heap.h"
#include "base/units.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"
#include "inspection/self_check.h"
#include "report/command.h"

#include <math.h>

static const struct column arena_columns[] = {
    {.key = "arena",
     .title = "ARENA",
     .type = COLUMN_TEXT,
     .help = "an arena, a kind of block, or an allocator"},
    {.key = "used_bytes",
     .title = "USED",
     .type = COLUMN_BYTES,
     .words = "used",
     .help = "in use, with headers and thread caches, as mallinfo2 counts"},
    {.key = "free_bytes", .title = "FREE", .type = COLUMN_BYTES, .words = "free", .help = "free, and held"},
    {.key = "size_bytes", .title = "SIZE", .type = COLUMN_BYTES, .words = "size", .help = "both together"},
    {.key = "fragmentation_percent",
     .title = "FRAG",
     .type = COLUMN_PERCENT,
     .words = "fragmentation",
     .help = "free memory that lies between blocks, of the size"},
    {.key = "used_blocks",
     .title = "BLOCKS",
     .type = COLUMN_COUNT,
     .words = "count",
     .help = "blocks in use"},
    {.key = "free_blocks", .title = "HOLES", .type = COLUMN_COUNT, .help = "free chunks"},
    {.key = "cached_bytes",
     .title = "CACHED",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "of the used bytes: freed into a thread's cache"},
    {.key = "top_bytes",
     .title = "TOP",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "of the free bytes: after the last block"},
    {.key = "largest_free_bytes",
     .title = "LARGEST",
     .type = COLUMN_BYTES,
     .detail = true,
     .help = "the largest free chunk"},
};

static const struct column size_columns[] = {
    {.key = "size_bytes",
     .title = "UP TO",
     .type = COLUMN_BYTES,
     .words = "size",
     .help = "the largest chunk of the class, with any header"},
    {.key = "used_bytes", .title = "USED", .type = COLUMN_BYTES, .words = "used", .help = "in use"},
    {.key = "used_blocks",
     .title = "BLOCKS",
     .type = COLUMN_COUNT,
     .words = "count",
     .help = "blocks in use"},
    {.key = "free_bytes",
     .title = "FREE",
     .type = COLUMN_BYTES,
     .words = "free",
     .help = "free, or in a thread's cache"},
    {.key = "free_blocks", .title = "HOLES", .type = COLUMN_COUNT, .help = "such chunks"},
};

static bool walk(const struct request *request, bool partial, struct heap_scan *scan, struct table *table,
                 struct error *err)
{
    SCOPED(notes_deinit) struct notes notes = {0};
    struct heap_scan_options options = native_walk_options(walk_terms_of(request));
    options.partial = partial;
    bool ok = native_scan(request->target, scan, options, &notes, err);
    table_take_notes(table, &notes);
    return ok;
}

static void add_arenas(const struct heap *heap, struct table *table)
{
    vec_each (arena, &heap->arenas) {
        double between = (double)arena->free_bytes - (double)MAX(arena->top_bytes, 0);
        TABLE_ROW(table, TEXT(table_copy_text(table, arena->name)),
                  NUMBER(arena->size_bytes - arena->free_bytes), NUMBER(arena->free_bytes),
                  NUMBER(arena->size_bytes),
                  REAL(arena->size_bytes ? 100 * between / (double)arena->size_bytes : NAN),
                  NUMBER(arena->used_blocks), NUMBER(arena->free_blocks), NUMBER(arena->cached_bytes),
                  NUMBER(arena->top_bytes), NUMBER(arena->largest_free_bytes));
    }
    uint64_t foreign = 0;
    vec_each (range, &heap->foreign)
        foreign += range_bytes(*range);
    if (foreign)
        table_note(table, "%s of the main arena's used bytes were taken with sbrk() by something else",
                   format_size((double)foreign).text);
}

static void note_fragmentation(const struct heap *heap, struct table *table)
{
    uint64_t size = 0, between = 0;
    vec_each (arena, &heap->arenas) {
        size += arena->size_bytes;
        between += arena->free_bytes - MIN(arena->free_bytes, (uint64_t)MAX(arena->top_bytes, 0));
    }
    if (between >= MIB && between >= size / 10)
        table_note(table, "%s is free between blocks; `heap pinned` shows what keeps it from the kernel",
                   format_size((double)between).text);
}

static bool add_totals(const struct request *request, const struct allocator *allocator, struct table *table,
                       struct error *err)
{
    struct allocator_totals totals = {0};
    struct callee callee;
    if (walk_terms_of(request).never_stop)
        return error_set(err, "the totals of %s take a call on one stopped thread", allocator->type->name) ||
               error_remedy(err, "leave out `nostop`");
    if (!target_callee(request->target, &callee, err) ||
        !allocator->type->totals(allocator, &callee, &totals, err))
        return error_wrap(err, "the totals of %s take a call into the process: %s", allocator->type->name,
                          err->cause);
    totals.held_bytes = MAX(totals.held_bytes, totals.used_bytes); // the calls are not of one instant
    if (allocator->secondary && !totals.held_bytes)
        return true;
    TABLE_ROW(table, TEXT(allocator->type->name), NUMBER(totals.split ? (int64_t)totals.used_bytes : UNKNOWN),
              NUMBER(totals.split ? (int64_t)(totals.held_bytes - totals.used_bytes) : UNKNOWN),
              NUMBER(totals.held_bytes));
    table_note(table, "%s gives its own totals; it does not tell %sarenas, blocks or fragmentation",
               allocator->type->name, totals.split ? "" : "used from free, ");
    return true;
}

// An allocator whose heap cannot be walked may still tell its totals.
static bool add_unread(const struct request *request, const struct heap_member *member, struct table *table,
                       struct error *err)
{
    struct error_text unread = native_describe_unread(member);
    if (!member->allocator.type->totals)
        return error_set(err, "%s", unread.text);
    if (!add_totals(request, &member->allocator, table, err))
        return error_wrap(err, "%s; %s", unread.text, err->cause);
    table_note(table, "%s", unread.text);
    return true;
}

static void check_counts(struct target *target, struct table *table)
{
    int64_t used_bytes = 0;
    for (size_t row = 0; row < table_rows(table); row++) {
        const union cell *cells = table_row(table, row);
        int64_t used = cells[table_column(table, "used_bytes")].number;
        used_bytes =
            checked_add(used_bytes, used == UNKNOWN ? cells[table_column(table, "size_bytes")].number : used);
    }
    if (used_bytes >= 0 && !table->incomplete && !table->estimated &&
        self_check_heap(target, (uint64_t)used_bytes))
        table_note(table, "`sites` holds much more than is in use here, so it misses some frees");
}

static bool run_arenas(const struct request *request, struct table *table, struct error *err)
{
    scoped_heap_scan struct heap_scan scan = {0};
    if (!walk(request, true, &scan, table, err))
        return false;
    add_arenas(&scan.heap, table);
    note_fragmentation(&scan.heap, table);
    vec_each (member, &scan.members) {
        if (heap_member_was_read(member) || add_unread(request, member, table, err))
            continue;
        if (!table_rows(table) && !member->allocator.secondary)
            return false;
        table->incomplete = true;
        table_note(table, "%s", error_text(err).text);
    }
    check_counts(request->target, table);
    return true;
}

static bool run_sizes(const struct request *request, struct table *table, struct error *err)
{
    scoped_heap_scan struct heap_scan scan = {0};
    if (!walk(request, false, &scan, table, err))
        return false;
    vec_each (class, &scan.heap.classes)
        TABLE_ROW(table, NUMBER(class->limit_bytes), NUMBER(class->used_bytes), NUMBER(class->used_blocks),
                  NUMBER(class->free_bytes), NUMBER(class->free_blocks));
    return true;
}

static const struct command heap = {
    .name = "heap",
    .arguments = WALK_ARGUMENTS,
    .help = "used and free bytes in each of malloc's arenas",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY | PAUSES,
    .keywords = WALK_KEYWORDS,
    .sort = "size_bytes",
    COLUMNS(arena_columns),
    .run = run_arenas,
};
REGISTER(commands, heap);

static const struct command heap_sizes = {
    .name = "heap sizes",
    .arguments = WALK_ARGUMENTS,
    .help = "the same by size class",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY | PAUSES,
    .keywords = WALK_KEYWORDS,
    .sort = "used_bytes",
    COLUMNS(size_columns),
    .run = run_sizes,
};
REGISTER(commands, heap_sizes);
