#include "commands/notes.h"

#include "runtime/unseen_runtimes.h"

#include "analysis/latest_objects.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define OLD_MS 2000

void table_take_notes(struct table *table, const struct notes *notes)
{
    table->estimated |= notes->estimated;
    table->incomplete |= notes->incomplete;
    vec_each (note, &notes->lines)
        table_note(table, "%s", *note);
}

void table_note_age(struct table *table, int64_t time_ms)
{
    if (time_ms > 0 && table->time_ms > time_ms && table->time_ms - time_ms >= OLD_MS)
        table_note(table, "these figures were taken %s earlier",
                   format_duration((double)(table->time_ms - time_ms)).text);
}

void table_note_residency(struct table *table, const struct target *target)
{
    if (!target_can(target, TARGET_SAVED))
        return;
    table->estimated = true;
    table_note(table,
               "a core does not record what was resident: these are its pages that hold data, even if they "
               "were in swap, without code and mapped files");
}

int64_t average_size(int64_t bytes, int64_t count)
{
    return bytes < 0 || count <= 0 ? UNKNOWN : bytes / count + (bytes % count > (count - 1) / 2);
}

const struct object_source *request_source(const struct request *request, const char *report,
                                           struct error *err)
{
    scoped_free char *name = xasprintf("`%s`", report);
    if (!target_can(request->target, TARGET_ASKABLE) && !request_is_running(request, name, err))
        return NULL;
    const struct object_source *source = objects_source(request->target, request_has(request, "native"));
    if (!source) {
        error_set(err, "%s knows no objects in this process", name);
        error_remedy(err, "`sites` shows native allocations");
    }
    return source;
}

bool id_parse(const char *text, uint64_t *id)
{
    char *end = NULL;
    errno = 0;
    *id = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        *id = 0;
    return *id;
}

void table_note_unseen_heap(struct table *table, const struct target *target)
{
    const struct unseen_runtime *unseen = unseen_runtime_find(&target->modules);
    if (unseen)
        table_note(table, "%s; %s", unseen->invisible, unseen->remedy);
}

void table_note_malloc_only(struct table *table, const struct target *target)
{
    const struct runtime *runtime = target_runtime(target);
    if (runtime && runtime->heap_reports && !unseen_runtime_find(&target->modules))
        table_note(table, "this covers only blocks from malloc; %s", runtime->heap_reports);
    table_note_unseen_heap(table, target);
}
