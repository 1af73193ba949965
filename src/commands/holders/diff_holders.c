// What each holder has gained since a mark.
#include "analysis/latest_objects.h"
#include "commands/columns.h"
#include "commands/notes.h"
#include "commands/sites/diff.h"

#include <string.h>

static const struct column columns[] = {
    COLUMN("retained_bytes", "CHANGE", COLUMN_CHANGE, .words = "retained bytes size change",
           .help = "the change in retained bytes"),
    COLUMN("retained_count", "OBJECTS", COLUMN_COUNT, .words = "count",
           .help = "the change in retained objects"),
    COLUMN("before_bytes", "BEFORE", COLUMN_BYTES, .help = "retained bytes at the mark"),
    COLUMN("after_bytes", "AFTER", COLUMN_BYTES, .help = "retained bytes now"),
    COLUMN("guessed_bytes", "GUESSED", COLUMN_BYTES, .sparse = true,
           .help = "the most that was guessed, at the mark or now"),
    COLUMN("id", "ID", COLUMN_ADDRESS, .help = "for `holders ID`; none if it is gone"),
    COLUMN("holder", "HOLDER", COLUMN_TEXT, .words = "name variable", .help = "its name in the program"),
    COLUMN("type", "TYPE", COLUMN_TEXT, .detail = true, .help = "of the holder itself"),
    COLUMN("location", "LOCATION", COLUMN_TEXT, .detail = true,
           .help = "where the agent saw most of it allocated"),
};

enum {
    BEFORE,
    AFTER
};

struct change {
    const struct holder *rows[2]; // NULL where it has none
    int64_t bytes[2], count[2], guessed_bytes[2];
};

typedef VEC(struct change) change_list;

// A holder that was divided in one reading is, for its rest, the whole holder of the other.
static const char *plain_name(const struct holder *row)
{
    return row->name +
           (row->kind == HOLDER_REST && text_starts(row->name, REST_PREFIX) ? strlen(REST_PREFIX) : 0);
}

static struct change *change_of(change_list *changes, const struct holder *row)
{
    vec_each (change, changes) {
        const struct holder *known = change->rows[BEFORE] ?: change->rows[AFTER];
        if (known && (known->id == row->id || strcmp(plain_name(known), plain_name(row)) == 0))
            return change;
    }
    return vec_push(changes, (struct change){0});
}

static void gather(change_list *changes, const struct holder_list *list, int side)
{
    vec_each (row, &list->rows) {
        if (row->parent != NO_HOLDER)
            continue;
        struct change *change = change_of(changes, row);
        change->rows[side] = row;
        change->bytes[side] = checked_add(change->bytes[side], row->retained_bytes);
        change->count[side] = checked_add(change->count[side], row->retained_count);
        change->guessed_bytes[side] = checked_add(change->guessed_bytes[side], row->guessed_bytes);
    }
}

// A member that has a row of its own in one reading may be inside its owner's in the other.
static void take_out_members(change_list *changes, const struct holder_list *list, int side)
{
    for (uint32_t top = 0; top < list->rows.count; top = holder_list_end(list, top)) {
        struct change *owner = change_of(changes, &list->rows.items[top]);
        for (uint32_t inside = top + 1, end = holder_list_end(list, top); inside < end; inside++) {
            const struct holder *row = &list->rows.items[inside];
            vec_each (member, changes) {
                if (member->rows[side] || row->kind != HOLDER_NAMED ||
                    strcmp(member->rows[!side]->name, row->name) != 0)
                    continue;
                member->rows[side] = row;
                owner->bytes[side] =
                    checked_change(member->bytes[side] = row->retained_bytes, owner->bytes[side]);
                owner->count[side] =
                    checked_change(member->count[side] = row->retained_count, owner->count[side]);
                owner->guessed_bytes[side] = checked_change(member->guessed_bytes[side] = row->guessed_bytes,
                                                            owner->guessed_bytes[side]);
                inside = holder_list_end(list, inside) - 1;
                break;
            }
        }
    }
}

static int64_t most_guessed(const struct change *change)
{
    const int64_t *bytes = change->guessed_bytes;
    return bytes[BEFORE] == UNKNOWN || bytes[AFTER] == UNKNOWN ? UNKNOWN : MAX(bytes[BEFORE], bytes[AFTER]);
}

static void add_row(struct table *table, const struct change *change)
{
    const struct holder *row = change->rows[AFTER] ?: change->rows[BEFORE];
    if (change->bytes[BEFORE] != change->bytes[AFTER])
        TABLE_ROW(table, NUMBER(checked_change(change->bytes[BEFORE], change->bytes[AFTER])),
                  NUMBER(checked_change(change->count[BEFORE], change->count[AFTER])),
                  NUMBER(change->bytes[BEFORE]), NUMBER(change->bytes[AFTER]), NUMBER(most_guessed(change)),
                  NUMBER(change->rows[AFTER] ? (int64_t)row->id : UNKNOWN),
                  TEXT(table_copy_text(table, row->name)), TEXT(table_copy_text(table, row->type)),
                  TEXT(table_copy_text(table, row->sites[0].location)));
}

static const struct command diff_holders;

static bool run(const struct request *request, struct table *table, struct error *err)
{
    const struct mark *mark = diff_choose_mark(request, &diff_holders, err);
    if (!mark)
        return false;
    if (!mark->has_holders)
        return error_set(err, "no holders were taken at the mark") ||
               error_remedy(err, "take them with `mark holders`");
    if (!objects_renew_holders(request->target, (struct walk_terms){0}, err))
        return false;
    const struct holder_list *holders = &objects_latest(request->target)->holders;
    scoped_vec change_list changes = {0};
    gather(&changes, &mark->holders, BEFORE);
    gather(&changes, holders, AFTER);
    take_out_members(&changes, &mark->holders, BEFORE);
    take_out_members(&changes, holders, AFTER);
    vec_each (change, &changes)
        add_row(table, change);
    table->estimated |= mark->holders.notes.estimated;
    table->incomplete |= mark->holders.notes.incomplete;
    diff_note_times(table, mark, mark->holders.time_ms, holders->time_ms);
    table_take_notes(table, &holders->notes);
    return true;
}

static const struct command diff_holders = {
    .name = "diff holders",
    .arguments = "[NAME]",
    .help = "the change in `holders` since a mark",
    .topic = TOPIC_OBJECTS,
    .flags = PAUSES,
    .names = mark_names,
    .sort = "retained_bytes",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, diff_holders);
