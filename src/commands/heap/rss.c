#include "analysis/cgroup_usage.h"
#include "analysis/native_heap.h"
#include "analysis/rss_split.h"
#include "base/units.h"
#include "commands/notes.h"
#include "commands/walk_terms.h"
#include "report/command.h"

#include <math.h>

static const struct column columns[] = {
    {.key = "part", .title = "PART", .type = COLUMN_TEXT, .help = "what the memory is"},
    {.key = "bytes",
     .title = "RESIDENT",
     .type = COLUMN_BYTES,
     .words = "size",
     .help = "the parts add up to the kernel's RSS"},
    {.key = "percent", .title = "SHARE", .type = COLUMN_PERCENT, .help = "of that"},
    {.key = "trimmable_bytes",
     .title = "TRIMMABLE",
     .type = COLUMN_BYTES,
     .help = "what `trim` could give back"},
};

static const struct slot_type attach_rss_slot = {.size = sizeof(int64_t)};

static void remember(struct target *target)
{
    *(int64_t *)target_slot(target, &attach_rss_slot) = target->snapshot.rss_bytes;
}

static const struct extension baseline = {.stage = STAGE_ANALYSES, .added = remember};
REGISTER(extensions, baseline);

static void explain_growth(struct target *target, struct table *table)
{
    const struct snapshot *now = &target->snapshot;
    const int64_t *before = target_slot_find(target, &attach_rss_slot);
    if (!before || *before == UNKNOWN)
        return;
    int64_t growth = now->rss_bytes - *before, held = now->stats.live_bytes;
    const char *change =
        !growth ? "RSS is as it was at the attach"
                : table_text(table, "RSS has %s by %s since the attach", growth < 0 ? "fallen" : "grown",
                             format_size(fabs((double)growth)).text);
    if (!now->counted)
        table_note(table, "%s", change);
    else if (now->profiled)
        table_note(table, "%s; the traced sites hold %s in malloc's blocks, beside the runtime's heap",
                   change, format_size((double)held).text);
    else if (now->stats.resets || (target->trace && target->trace->picked_up))
        table_note(table, "%s; the traced sites hold %s, counted from another moment", change,
                   format_size((double)held).text);
    else if (held >= growth)
        table_note(table, "%s; the traced sites hold %s%s", change, format_size((double)held).text,
                   growth > 0 ? ", which explains all of it" : "");
    else
        table_note(table, "%s; the traced sites hold %s, which explains %.0f%% of it", change,
                   format_size((double)held).text, floor(100.0 * (double)held / (double)growth));
    if (now->counted && now->stats.mmap_bytes)
        table_note(table, "traced sites have also mapped %s, which need not be resident",
                   format_size((double)now->stats.mmap_bytes).text);
}

static void add_parts(const struct parts *parts, bool walked, bool has_runtime, bool saved,
                      struct table *table)
{
    uint64_t total = 0;
    for (enum part part = 0; part < PARTS; part++)
        total += saved && part == PART_AGENT ? 0 : parts->bytes[part];
    for (enum part part = 0; part < PARTS; part++) {
        bool known = part <= PART_MALLOC_FREE ? walked : part != PART_RUNTIME || parts->runtime;
        known &= !saved || (part != PART_FILES && part != PART_AGENT);
        bool rare = part == PART_MALLOC_METADATA || part == PART_RECLAIMABLE || part == PART_REPEATED;
        if (part > PART_RUNTIME && part < PART_ANONYMOUS && !parts->claimed[part])
            continue;
        if ((!known && part == PART_RUNTIME && !has_runtime) || (rare && !parts->bytes[part]))
            continue;
        TABLE_ROW(table, TEXT(part_names[part]), NUMBER(known ? (int64_t)parts->bytes[part] : UNKNOWN),
                  REAL(known && total ? 100.0 * (double)parts->bytes[part] / (double)total : NAN),
                  NUMBER(known && part == PART_MALLOC_FREE ? (int64_t)parts->trimmable_bytes : UNKNOWN));
    }
}

static void explain_parts(const struct parts *parts, bool has_runtime, struct table *table)
{
    if (has_runtime && !parts->runtime)
        table_note(table, "the runtime's own heap is inside the other parts");
    if (parts->bytes[PART_RECLAIMABLE])
        table_note(table, "\"%s\" was given up with MADV_FREE; the kernel takes it when memory is short",
                   part_names[PART_RECLAIMABLE]);
    if (parts->bytes[PART_REPEATED])
        table_note(table,
                   "\"%s\" takes no memory: RSS counts a page once for each address that it is mapped at",
                   part_names[PART_REPEATED]);
    if (parts->hugetlb_bytes)
        table_note(table, "%s in reserved huge pages is no part of RSS",
                   format_size((double)parts->hugetlb_bytes).text);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct target *target = request->target;
    SCOPED(notes_deinit) struct notes notes = {0};
    struct rss_split split;
    bool ok = rss_split_take(&split, target, native_walk_options(walk_terms_of(request)), &notes, err);
    table_take_notes(table, &notes);
    if (!ok)
        return false;
    if (split.unwalked.kind && !runtime_without_malloc(&target->modules))
        table_note(table, "malloc's memory is in \"%s\": %s", part_names[PART_ANONYMOUS],
                   error_text(&split.unwalked).text);
    bool has_runtime = target_runtime(target) && target_runtime(target)->objects;
    add_parts(&split.parts, !split.unwalked.kind, has_runtime, target_can(target, TARGET_SAVED), table);
    table_note_residency(table, target);
    explain_growth(target, table);
    explain_parts(&split.parts, has_runtime, table);
    if (split.swap_bytes)
        table_note(table, "%s more is swapped out", format_size((double)split.swap_bytes).text);
    struct cgroup_usage usage = cgroup_usage_of(target);
    scoped_free char *filling = cgroup_usage_describe(&usage);
    if (filling)
        table_note(table, "%s", filling);
    return true;
}

static const struct command rss = {
    .name = "rss",
    .arguments = WALK_ARGUMENTS,
    .help = "where the resident memory is, also what was there before the attach",
    .topic = TOPIC_HEAP,
    .flags = NEEDS_MEMORY | PAUSES,
    .keywords = WALK_KEYWORDS,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, rss);
