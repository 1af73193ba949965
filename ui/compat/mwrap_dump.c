#include "compat/mwrap_dump.h"

#include "base/buffer.h"
#include "base/progress.h"
#include "inspection/inspection.h"
#include "report/query.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct sink {
    FILE *file;
    char *name;
    enum format format;
    bool has_header;
};

static VEC(struct sink) sinks;
static uint64_t above_bytes;
static const struct slot_type dumped_slot = {0}; // an empty slot, which marks the target as dumped

static const struct column columns[] = {
    {.key = "total_bytes", .type = COLUMN_BYTES},
    {.key = "allocs", .type = COLUMN_COUNT},
    {.key = "location", .type = COLUMN_LOCATION},
};

// Takes `name`.
static bool add_sink(int fd, char *name, enum format format, struct error *err)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        error_errno(err, "cannot write to %s", name);
        cleanup_close(&fd);
        free(name);
        return false;
    }
    bool has_header = format == FORMAT_CSV && lseek(fd, 0, SEEK_END) > 0;
    vec_push(&sinks, (struct sink){.file = file, .name = name, .format = format, .has_header = has_header});
    return true;
}

bool mwrap_dump_to_path(const char *path, enum format format, struct error *err)
{
    char *name = xstrdup(path);
    return add_sink(open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666), name, format, err);
}

bool mwrap_dump_to_fd(int fd, struct error *err)
{
    char *name = xasprintf("descriptor %d", fd);
    // One that closes on exec is our own: it was not open when we were started.
    bool inherited = fcntl(fd, F_GETFD) == 0;
    errno = EBADF;
    return add_sink(inherited ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1, name, FORMAT_TEXT, err);
}

void mwrap_dump_above(uint64_t bytes)
{
    above_bytes = bytes;
}

static void write_lines(FILE *out, const struct table *table)
{
    for (size_t row = 0; row < table_rows(table); row++) {
        const union cell *cells = table_row(table, row);
        scoped_free char *location = cell_format(COLUMN_LOCATION, cells[2]);
        fprintf(out, "%16" PRId64 " %12" PRId64 " %s\n", cells[0].number, cells[1].number, location);
    }
}

static void append(struct sink *sink, const struct table *table)
{
    struct buffer buffer;
    (sink->format != FORMAT_CSV ? write_lines
     : sink->has_header         ? write_csv_rows
                                : write_csv)(buffer_open(&buffer), table);
    scoped_free char *text = buffer_finish(&buffer);
    sink->has_header = sink->format == FORMAT_CSV;
    if (fputs(text, sink->file) < 0 || fflush(sink->file) != 0)
        progress_notice("MWRAP: cannot write to %s: %s", sink->name, strerror(errno));
}

static void dump_once(struct target *target)
{
    if (!sinks.count || target_slot_find(target, &dumped_slot))
        return;
    target_slot(target, &dumped_slot);
    target_sample(target);
    const struct snapshot *snapshot = &target->snapshot;
    scoped_table struct table table = {0};
    table_add_columns(&table, columns, COUNT_OF(columns));
    vec_each (site, &snapshot->stats.sites)
        if (site_is_malloc(site) && (uint64_t)site->total_bytes > above_bytes)
            TABLE_ROW(&table, NUMBER(site->total_bytes), NUMBER(site->allocs), STACK(site->stack));
    query_apply(&(struct query){.limit = QUERY_ALL, .order = &columns[0]}, &table);
    vec_each (sink, &sinks)
        append(sink, &table);
    if (stats_are_incomplete(&snapshot->stats))
        progress_notice("MWRAP: the dump of pid %d is incomplete; `sites` says why", snapshot->pid);
}

static void dump_ended(struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        if (*(*target)->snapshot.ended)
            dump_once(*target);
}

static void stop(struct inspection *inspection)
{
    (void)inspection;
    vec_each (sink, &sinks) {
        fclose(sink->file);
        free(sink->name);
    }
    vec_deinit(&sinks);
}

static const struct extension dumper = {
    .stage = STAGE_SERVING, .ticked = dump_ended, .leave = dump_once, .stop = stop};
REGISTER(extensions, dumper);
