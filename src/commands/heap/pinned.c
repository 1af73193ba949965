#include "analysis/pinned.h"

#include "base/units.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"
#include "report/command.h"

static const struct column columns[] = {
    {.key = "pinned_bytes",
     .title = "PINNED",
     .type = COLUMN_BYTES,
     .words = "bytes size",
     .help = "free, but resident for as long as these blocks share its page or slab"},
    {.key = "percent", .title = "SHARE", .type = COLUMN_PERCENT, .help = "of malloc's free resident memory"},
    {.key = "live_bytes",
     .title = "LIVE",
     .type = COLUMN_BYTES,
     .words = "live",
     .help = "in the blocks that pin it"},
    {.key = "live_blocks",
     .title = "BLOCKS",
     .type = COLUMN_COUNT,
     .words = "blocks count",
     .help = "such blocks"},
    {.key = "example",
     .title = "EXAMPLE",
     .type = COLUMN_ADDRESS,
     .help = "the one that pins most, for `object` and `roots`"},
    {.key = "type", .title = "TYPE", .type = COLUMN_TEXT, .help = "a C++ class, or a look and a size"},
    {.key = "location",
     .title = "LOCATION",
     .type = COLUMN_LOCATION,
     .words = "name",
     .help = "where they were allocated, if the agent saw that"},
    {.key = "frames", .title = "FRAMES", .type = COLUMN_FRAMES, .detail = true, .help = "the whole stack"},
};

static void note_totals(const struct pinned *pinned, struct table *table)
{
    uint64_t rest = pinned->free_bytes - pinned->trimmable_bytes - pinned->pinned_bytes;
    table_note(table, "%s is free and resident: live blocks pin %s, and `trim` would give back %s",
               format_size((double)pinned->free_bytes).text, format_size((double)pinned->pinned_bytes).text,
               format_size((double)pinned->trimmable_bytes).text);
    if (rest > pinned->free_bytes / 100)
        table_note(table, "the allocator keeps the other %s for itself, as in its threads' caches",
                   format_size((double)rest).text);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    const struct snapshot *snapshot = &request->target->snapshot;
    SCOPED(notes_deinit) struct notes notes = {0};
    SCOPED(pinned_deinit) struct pinned pinned;
    bool ok = pinned_find(&pinned, request->target, walk_terms_of(request), &notes, err);
    table_take_notes(table, &notes);
    if (!ok)
        return false;
    vec_each (each, &pinned.groups) {
        const struct pinning_group *group = *each;
        TABLE_ROW(table, NUMBER(group->pinned_bytes),
                  REAL(100.0 * (double)group->pinned_bytes / (double)pinned.free_bytes),
                  NUMBER(group->live.bytes), NUMBER(group->live.blocks), NUMBER(group->example),
                  TEXT(table_copy_text(table, group->kind->name)), STACK(group->stack), STACK(group->stack));
    }
    note_totals(&pinned, table);
    table_note_residency(table, request->target);
    if (pinned.groups.count && snapshot->counted && snapshot->stats.estimated)
        table_note(table, "only the sampled blocks have a location");
    return true;
}

static const struct command heap_pinned = {
    .name = "heap pinned",
    .arguments = WALK_ARGUMENTS,
    .help = "the live blocks that keep malloc's free memory from going back to the kernel",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY | PAUSES,
    .keywords = WALK_KEYWORDS,
    .sort = "pinned_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, heap_pinned);
