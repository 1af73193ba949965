// The `export` command.
#include "base/buffer.h"
#include "base/file.h"
#include "export/profile.h"
#include "report/command.h"
#include "store/database.h"

static const struct column columns[] = {
    {.key = "format", .title = "FORMAT", .type = COLUMN_TEXT, .help = "pprof, folded or flamegraph"},
    {.key = "sites", .title = "SITES", .type = COLUMN_COUNT, .help = "the heap's sites"},
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .help = "their live bytes"},
    {.key = "file_bytes", .title = "WRITTEN", .type = COLUMN_BYTES, .help = "the size of the file"},
    {.key = "file", .title = "FILE", .type = COLUMN_TEXT, .help = "where it went"},
};

static bool save(const char *path, const struct buffer *buffer, struct error *err)
{
    // In `report FILE export pprof FILE`, the two names are easily mixed up.
    if (database_is_sqlite(path))
        return error_set(err, "%s looks like a recording", path) ||
               error_remedy(err, "export to another file");
    return file_write(path, buffer->bytes, buffer->size, err);
}

static void gather(const struct request *request, struct profile *profile)
{
    vec_each (target, &request->inspection->targets) {
        if (*target != request->target)
            target_sample(*target);
        if ((*target)->snapshot.counted)
            profile_add(profile, &(*target)->snapshot);
    }
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    SCOPED(profile_deinit) struct profile profile = {.measure = MEASURE_LIVE_BYTES};
    const struct profile_format *format = profile_format_find(request->args[0], err);
    if (!format || (request->arg_count > 2 && !measure_parse(request->args[2], &profile.measure, err)))
        return false;
    gather(request, &profile);
    scoped_buffer struct buffer buffer = {0};
    if (!profile_write(buffer_open(&buffer), format, &profile, err))
        return false;
    fflush(buffer.file);
    if (!save(request->args[1], &buffer, err))
        return false;
    uint64_t live_bytes = 0;
    vec_each (sample, &profile.samples)
        live_bytes += (uint64_t)sample->site->live_bytes;
    table->estimated = profile.estimated;
    table->incomplete = profile.incomplete;
    TABLE_ROW(table, TEXT(format->name), NUMBER(profile.samples.count), NUMBER(live_bytes),
              NUMBER(buffer.size), TEXT(table_copy_text(table, request->args[1])));
    return true;
}

static const struct command export = {
    .name = "export",
    .arguments = "pprof|folded|flamegraph FILE [MEASURE]",
    .help = "write the heap's stacks for other tools; by live, blocks, total, allocs or peak",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | LOCAL | ONCE,
    .min_args = 2,
    .max_args = 3,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, export);
