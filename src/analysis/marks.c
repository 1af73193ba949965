#include "analysis/marks.h"

#include <ctype.h>
#include <string.h>

#include "analysis/latest_objects.h"

char mark_names[4 * MARKS_MAX * (MARK_NAME_MAX + 1)] = " ";

static void deinit_marks(void *slot)
{
    mark_list *marks = slot;
    vec_each (mark, marks)
        mark_deinit(mark);
    vec_deinit(marks);
}

static const struct slot_type marks_slot = {.size = sizeof(mark_list), .deinit = deinit_marks};

bool mark_name_is_valid(const char *name)
{
    size_t length = 0;
    while (isalpha((unsigned char)name[length]) ||
           (length && name[length] && (isdigit((unsigned char)name[length]) || strchr("-_.", name[length]))))
        length++;
    return !name[length] && length <= MARK_NAME_MAX;
}

static void copy_types(struct type_list *copy, const struct type_list *types)
{
    *copy = (struct type_list){
        .time_ms = types->time_ms,
        .notes = {.estimated = types->notes.estimated, .incomplete = types->notes.incomplete}};
    vec_each (type, &types->rows) {
        struct type_stats *kept = vec_push(&copy->rows, *type);
        kept->name = notes_keep(&copy->notes, type->name);
        kept->language = notes_keep(&copy->notes, type->language);
    }
}

struct mark mark_take(struct target *target, const char *name)
{
    const struct snapshot *snapshot = &target->snapshot;
    const struct object_stats *objects = objects_latest(target);
    struct mark mark = {.time_ms = snapshot->time_ms,
                        .counted = snapshot->counted,
                        .has_sites = snapshot_has_sites(snapshot),
                        .stats = snapshot->stats,
                        .has_types = objects->types_generation != 0};
    snprintf(mark.name, sizeof mark.name, "%s", name);
    mark.stats.sites = mark.stats.parts = (site_stats_list){0};
    vec_each (part, &snapshot->stats.parts)
        vec_push(&mark.stats.parts, *part);
    vec_each (site, &snapshot->stats.sites)
        vec_push(&mark.stats.sites, *site);
    copy_types(&mark.types, &objects->types);
    mark.has_holders = objects->holders_generation;
    holder_list_copy(&mark.holders, &objects->holders);
    return mark;
}

void mark_deinit(struct mark *mark)
{
    stats_deinit(&mark->stats);
    type_list_deinit(&mark->types);
    holder_list_deinit(&mark->holders);
}

static mark_list *list_of(struct target *target)
{
    return target_slot(target, &marks_slot);
}

const mark_list *marks_of(struct target *target)
{
    return list_of(target);
}

const struct mark *marks_find(struct target *target, const char *name)
{
    vec_each (mark, list_of(target))
        if (strcasecmp(mark->name, name) == 0)
            return mark;
    return NULL;
}

// When there is no room, the oldest names go.
static void publish_name(const char *name)
{
    scoped_free char *word = xasprintf(" %s ", name);
    if (!*name || strstr(mark_names, word))
        return;
    if (strlen(mark_names) + strlen(word) >= sizeof mark_names) {
        const char *rest = strchr(mark_names + sizeof mark_names / 2, ' ');
        memmove(mark_names, rest, strlen(rest) + 1);
    }
    strcat(mark_names, word + 1);
}

void marks_add(struct target *target, struct mark mark)
{
    static uint64_t serial;
    mark_list *marks = list_of(target);
    bool full = marks->count == MARKS_MAX && !marks_find(target, mark.name);
    size_t kept = 0;
    vec_each (old, marks) {
        if (full ? old == marks->items : strcasecmp(old->name, mark.name) == 0)
            mark_deinit(old);
        else
            marks->items[kept++] = *old;
    }
    marks->count = kept;
    vec_push(marks, mark)->serial = ++serial;
    publish_name(mark.name);
}
