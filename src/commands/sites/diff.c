#include "commands/sites/diff.h"

#include "base/units.h"
#include "commands/columns.h"
#include "commands/sites/sites.h"

#include <string.h>

static const struct column columns[] = {
    SITE_ID_COLUMN,
    SITE_KIND_COLUMN,
    LIVE_CHANGE_COLUMN,
    {.key = "live_blocks", .title = "BLOCKS", .type = COLUMN_COUNT, .help = "the change in live blocks"},
    BEFORE_COLUMN,
    AFTER_COLUMN,
    TOTAL_CHANGE_COLUMN,
    ALLOCS_COLUMN(.help = "the change in allocations"),
    {.key = "frees", .title = "FREES", .type = COLUMN_COUNT, .detail = true, .help = "the change in frees"},
    LOCATION_COLUMN(.help = "the first frame worth blaming"),
    FRAMES_COLUMN,
};

// Whether a query would make nothing of this word.
static bool is_stray(char *word, const struct command *command)
{
    scoped_table struct table notes = {0};
    struct vocabulary vocabulary = command_vocabulary(command);
    return query_parse(&(struct query){0}, &word, 1, &vocabulary, &notes, ERROR_LOGGED) && notes.notes.count;
}

const struct mark *diff_choose_mark(const struct request *request, const struct command *command,
                                    struct error *err)
{
    const mark_list *marks = marks_of(request->target);
    const char *name = request->query->name;
    if (!name && request->arg_count && is_stray(request->args[0], command))
        name = request->args[0];
    if (name && marks_find(request->target, name))
        return marks_find(request->target, name);
    if (name) {
        error_usage(err, "there is no mark '%s'", name);
        error_remedy(err, "set it with `mark %s`", name);
    } else if (marks->count)
        return &marks->items[marks->count - 1];
    else if (target_can(request->target, TARGET_LIVE)) {
        error_set(err, "there is no mark to compare with");
        error_remedy(err, "run `mark` first");
    } else {
        error_set(err, "there is no mark to compare with");
        error_remedy(err, "add --since TIME or --base FILE, or run `mark` first");
    }
    return NULL;
}

void diff_note_times(struct table *table, const struct mark *mark, int64_t from_ms, int64_t to_ms)
{
    table_note(table, "the change from %s%s%s%s to %s", format_time(from_ms).text,
               *mark->name ? " (mark " : "", mark->name, *mark->name ? ")" : "", format_time(to_ms).text);
}

struct side {
    int64_t live_bytes, live_blocks, total_bytes, allocs, frees;
};

struct change {
    const struct site_stats *site; // the later one, if there is one
    bool gone;
    struct side sides[2]; // sums, before and after
};

typedef VEC(struct change) change_list;

// What stays the same from one run to the next. Without `lines` it outlasts most edits too.
static uint64_t portable_key(const struct site_stats *site, bool lines)
{
    uint64_t key = 2 * site_kind_number(site) + lines;
    stack_borrow(site->stack);
    vec_each (frame, stack_frames(site->stack)) {
        scoped_free char *name =
            lines || frame->script || !frame->function ? frame_describe(frame) : xstrdup(frame->function);
        key = map_hash(key, name, strlen(name));
    }
    return key;
}

// By its lines if the other recording has a stack with those, else by its functions.
static uint64_t foreign_key(const struct site_stats *site, const struct map *others)
{
    uint64_t exact = portable_key(site, true);
    return map_get(others, exact) ? exact : portable_key(site, false);
}

// The depth may have changed since the mark, so a site counts in the row that shows it now.
static uint32_t row_now(const struct stats *now, const struct site_stats *site)
{
    return (stats_site(now, site->id) ?: site)->id;
}

// `foreign` is the other side, if that is of another process.
static void gather(change_list *changes, struct map *numbers, const struct stats *stats,
                   const struct stats *now, const struct stats *foreign)
{
    bool later = stats == now;
    SCOPED(map_deinit) struct map others = {0};
    for (size_t i = 0; foreign && i < foreign->sites.count; i++)
        map_put(&others, portable_key(&foreign->sites.items[i], true), &foreign->sites.items[i]);
    vec_each (site, foreign || later ? &stats->sites : stats_parts(stats)) {
        uint64_t key = foreign ? foreign_key(site, &others) : row_now(now, site);
        if (!map_get(numbers, key)) {
            vec_push(changes, (struct change){.site = site, .gone = !later});
            map_put(numbers, key, (void *)changes->count);
        }
        struct change *change = &changes->items[(uintptr_t)map_get(numbers, key) - 1];
        struct side *sum = &change->sides[later];
        if (change->gone != later && site->live_bytes > change->site->live_bytes)
            change->site = site;
        sum->live_bytes = checked_add(sum->live_bytes, site->live_bytes);
        sum->live_blocks = checked_add(sum->live_blocks, site->live_blocks);
        sum->total_bytes = checked_add(sum->total_bytes, site->total_bytes);
        sum->allocs = checked_add(sum->allocs, site->allocs);
        sum->frees = checked_add(sum->frees, site->frees);
    }
}

static void add_row(struct table *table, const struct change *change)
{
    const struct site_stats *site = change->site;
    const struct side *before = &change->sides[0], *after = &change->sides[1];
    if (before->live_bytes == after->live_bytes && before->allocs == after->allocs &&
        before->frees == after->frees)
        return;
    TABLE_ROW(table, NUMBER(change->gone ? UNKNOWN : (int64_t)site->id), TEXT(site_kind_name(site)),
              NUMBER(checked_change(before->live_bytes, after->live_bytes)),
              NUMBER(checked_change(before->live_blocks, after->live_blocks)), NUMBER(before->live_bytes),
              NUMBER(after->live_bytes), NUMBER(checked_change(before->total_bytes, after->total_bytes)),
              NUMBER(checked_change(before->allocs, after->allocs)),
              NUMBER(checked_change(before->frees, after->frees)), STACK(site->stack), STACK(site->stack));
    sites_note_managed(table, site);
}

static const struct command diff;

static bool run(const struct request *request, struct table *table, struct error *err)
{
    const struct snapshot *snapshot = &request->target->snapshot;
    const struct mark *mark = diff_choose_mark(request, &diff, err);
    if (!mark)
        return false;
    if (!mark->has_sites)
        return error_set(err, "the process was not traced at the mark") ||
               error_remedy(err, "compare with a later moment");
    if (!mark->foreign && mark->stats.resets != snapshot->stats.resets)
        return error_set(err, "the figures were reset after the mark") ||
               error_remedy(err, "`sites` shows the change since the reset");
    scoped_vec change_list changes = {0};
    SCOPED(map_deinit) struct map numbers = {0};
    gather(&changes, &numbers, &snapshot->stats, &snapshot->stats, mark->foreign ? &mark->stats : NULL);
    gather(&changes, &numbers, &mark->stats, &snapshot->stats, mark->foreign ? &snapshot->stats : NULL);
    table_pack(table);
    vec_each (change, &changes)
        add_row(table, change);
    table->estimated |= mark->stats.estimated;
    table->incomplete |= stats_are_incomplete(&mark->stats);
    diff_note_times(table, mark, mark->time_ms, snapshot->time_ms);
    if (mark->foreign)
        table_note(table, "sites of the two recordings are matched by the names in their stacks");
    return true;
}

static const struct command diff = {
    .name = "diff",
    .arguments = "[NAME]",
    .help = "the change in `sites` since a mark",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS,
    .names = mark_names,
    .sort = "live_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, diff);
