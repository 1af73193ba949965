#include "commands/heap/leaks.h"

#include "analysis/latest_objects.h"
#include "analysis/lost_blocks.h"
#include "analysis/native_heap.h"
#include "base/units.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"
#include "heap/coverage.h"
#include "report/command.h"

#define OUTSIDE_MIN_BYTES (12 * MIB)

static const struct column columns[] = {
    {.key = "lost_bytes",
     .title = "LOST",
     .type = COLUMN_BYTES,
     .words = "bytes size",
     .help = "in blocks that no root reaches"},
    {.key = "lost_blocks",
     .title = "BLOCKS",
     .type = COLUMN_COUNT,
     .words = "blocks count",
     .help = "such blocks"},
    {.key = "indirect_bytes",
     .title = "INDIRECT",
     .type = COLUMN_BYTES,
     .words = "indirect",
     .help = "of the lost bytes: in blocks that other lost blocks point at"},
    {.key = "indirect_blocks",
     .title = "IBLOCKS",
     .type = COLUMN_COUNT,
     .detail = true,
     .help = "such blocks"},
    {.key = "example", .title = "EXAMPLE", .type = COLUMN_ADDRESS, .help = "one of them, for `object`"},
    {.key = "type", .title = "TYPE", .type = COLUMN_TEXT, .help = "a C++ class, or a look and a size"},
    {.key = "location",
     .title = "LOCATION",
     .type = COLUMN_LOCATION,
     .words = "name",
     .help = "where they were allocated, if the agent saw that"},
    {.key = "frames", .title = "FRAMES", .type = COLUMN_FRAMES, .detail = true, .help = "the whole stack"},
};

// The most blocks that any scan of the target has found lost.
static const struct slot_type lost_slot = {.size = sizeof(uint64_t)};

uint64_t leaks_found(struct target *target)
{
    return *(uint64_t *)target_slot(target, &lost_slot);
}

static void add_rows(const struct lost *lost, const struct target *target, struct table *table)
{
    map_each (entry, &lost->groups) {
        const struct lost_group *group = entry->value;
        struct stack *stack = lost_group_stack(target, group);
        TABLE_ROW(table, NUMBER(group->direct.bytes + group->indirect.bytes),
                  NUMBER(group->direct.blocks + group->indirect.blocks), NUMBER(group->indirect.bytes),
                  NUMBER(group->indirect.blocks), NUMBER(group->example),
                  TEXT(table_text(table, "%s", group->kind->name)), STACK(stack), STACK(stack));
    }
    table_note(table, "lost: %s in %s blocks; still referenced: %s in %s blocks",
               format_size((double)lost->total.bytes).text, format_count((int64_t)lost->total.blocks).text,
               format_size((double)lost->reached.bytes).text,
               format_count((int64_t)lost->reached.blocks).text);
}

// Finding nothing says something only about the blocks that were read.
static bool check_all_clear(const struct target *target, const struct heap_scan *scan, struct error *err)
{
    pid_t pid = target->process.pid;
    if (scan->lacks_memory)
        return error_set(err,
                         "cannot tell whether pid %d leaks: memory that is missing may point to any block",
                         pid) ||
               error_remedy(err, "`heap` and `types` show what is there");
    vec_each (member, &scan->members)
        if (!heap_member_was_read(member))
            return error_set(err, "cannot tell whether pid %d leaks: no block that was read is lost, but %s",
                             pid, native_describe_unread(member).text) ||
                   error_remedy(err, "`trend` finds leaks by their growth");
    if (scan->heap.unfound_bytes)
        return error_set(err, "cannot tell whether pid %d leaks: %s of its blocks could not be found", pid,
                         format_size((double)scan->heap.unfound_bytes).text);
    if (!blocks_count(&scan->heap.blocks))
        return error_set(err,
                         "cannot tell whether pid %d leaks: no malloc that we know has a block in use there",
                         pid) ||
               error_remedy(err, "`rss` shows where its memory is");
    return true;
}

// With huge pages, this can be far more than the arenas have in use.
static uint64_t resident_in_areas(const struct heap_scan *scan)
{
    scoped_coverage struct coverage resident = {0};
    vec_each (area, &scan->heap.areas)
        coverage_add_resident(&resident, scan->live.memory,
                              (struct range){area->range.start, area->reserved_end});
    return coverage_bytes(&resident, (struct range){0, UINT64_MAX});
}

static bool is_most(uint64_t outside, uint64_t inside)
{
    return outside >= MAX(2 * inside, OUTSIDE_MIN_BYTES);
}

// An allocator that a stripped program hides, or its own pools, show only as memory outside the heaps.
static void note_memory_outside(const struct target *target, const struct heap_scan *scan,
                                struct table *table)
{
    uint64_t inside = 0, anonymous = space_anonymous_bytes(&scan->live);
    anonymous -= MIN(anonymous, (uint64_t)target->snapshot.agent_bytes);
    vec_each (arena, &scan->heap.arenas)
        inside += arena->size_bytes;
    if (target_runtime(target) || !is_most(anonymous - MIN(anonymous, inside), inside))
        return;
    uint64_t resident = resident_in_areas(scan);
    inside = MAX(inside, resident);
    uint64_t outside = anonymous - MIN(anonymous, inside);
    if (!is_most(outside, inside))
        return;
    table->incomplete = true;
    table_note(table,
               "most of its memory, %s, is outside the heaps that were read, and may leak unseen; `rss` "
               "shows where it is",
               format_size((double)outside).text);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    SCOPED(lost_blocks_deinit) struct lost_blocks blocks = {0};
    const struct heap_scan *scan = &blocks.scan;
    const struct lost *lost = &blocks.lost;
    SCOPED(notes_deinit) struct notes notes = {0};
    struct heap_scan_options options = native_walk_options(walk_terms_of(request));
    options.mode = request_has(request, "snapshot") ? HEAP_SCAN_SNAPSHOT : HEAP_SCAN_STOPPED;
    options.offer_snapshot = target_can(target, TARGET_INJECTABLE);
    bool ok = lost_blocks_find(&blocks, target, options, &notes, err);
    table_take_notes(table, &notes);
    if (!ok)
        return false;
    if (!lost->total.blocks && !check_all_clear(target, scan, err))
        return false;
    if (lost->total.blocks > leaks_found(target))
        *(uint64_t *)target_slot(target, &lost_slot) = lost->total.blocks;
    add_rows(lost, target, table);
    note_memory_outside(target, scan, table);
    table_note_malloc_only(table, target);
    const struct object_source *source = objects_source(target, false);
    if (source && source->hidden_leaks)
        table_note(table, "%s", source->hidden_leaks);
    if (lost->total.blocks)
        native_note_unseen(scan, &notes);
    table_take_notes(table, &notes);
    if (lost->total.blocks)
        table_note(table,
                   "a scan cannot see a pointer that is compressed, encoded, points before its block, or "
                   "is kept only by the kernel; a block held in such a way is listed as lost");
    if (lost->total.blocks && target->snapshot.counted && target->snapshot.stats.estimated)
        table_note(table, "only the sampled blocks have a location");
    if (lost->total.blocks && target_runtime(target))
        table_note(
            table,
            "a runtime may keep pointers in forms that a scan cannot see; some of these may be in use");
    return true;
}

static const struct command leaks = {
    .name = "leaks",
    .arguments = "[snapshot] " WALK_ARGUMENTS,
    .help = "blocks that nothing points to; it stops the process, or with `snapshot` scans a copy",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY | PAUSES,
    .keywords = "snapshot " WALK_KEYWORDS,
    .sort = "lost_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, leaks);
