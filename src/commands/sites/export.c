// The `export` command.
#include "analysis/latest_objects.h"
#include "base/buffer.h"
#include "base/file.h"
#include "export/profile.h"
#include "report/command.h"
#include "store/database.h"

#define ARGUMENTS "pprof|folded|flamegraph [holders] FILE [MEASURE] [native]"

static const struct column columns[] = {
    {.key = "format", .title = "FORMAT", .type = COLUMN_TEXT, .help = "pprof, folded or flamegraph"},
    {.key = "sites",
     .title = "SITES",
     .type = COLUMN_COUNT,
     .help = "the heap's sites, or the rows of its holders"},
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

static bool gather_sites(const struct request *request, struct profile *profile, struct error *err)
{
    if (!target_can(request->target, TARGET_SITES))
        return target_refuse(request->target, err);
    vec_each (target, &request->inspection->targets) {
        if (*target != request->target)
            target_sample(*target);
        if (target_can(*target, TARGET_SITES))
            profile_add(profile, &(*target)->snapshot);
    }
    return true;
}

static bool gather_holders(const struct request *request, struct profile *profile, struct table *table,
                           struct error *err)
{
    vec_each (target, &request->inspection->targets) {
        if (objects_renew_holders(*target, (struct walk_terms){0}, err))
            profile_add_holders(profile, &(*target)->snapshot, &objects_latest(*target)->holders);
        else if (*target == request->target)
            return false;
        else
            table_note(table, "pid %d is left out: %s", (*target)->snapshot.pid, error_text(err).text);
    }
    return true;
}

// `export pprof holders live` writes the sites to a file of that name.
static bool is_of_holders(const struct request *request)
{
    return word_in(request->args[1], "holders") &&
           (request->arg_count > 3 ||
            (request->arg_count == 3 && !measure_parse(request->args[2], &(enum measure){0}, ERROR_LOGGED)));
}

static bool run(const struct request *whole, struct table *table, struct error *err)
{
    SCOPED(profile_deinit) struct profile profile = {.measure = MEASURE_LIVE_BYTES};
    struct request without_native = *whole, *request = &without_native;
    profile.with_native = whole->arg_count > 2 && word_in(whole->args[whole->arg_count - 1], "native") &&
                          !(whole->arg_count == 3 && word_in(whole->args[1], "holders"));
    request->arg_count -= profile.with_native;
    const struct profile_format *format = profile_format_find(request->args[0], err);
    size_t file = is_of_holders(request) ? 2 : 1;
    if (!format ||
        (request->arg_count > file + 1 && !measure_parse(request->args[file + 1], &profile.measure, err)))
        return false;
    if (request->arg_count > file + 2)
        return error_usage(err, "usage: export " ARGUMENTS);
    if (!request->target)
        return error_set(err, "there is no process to report on");
    if (!(file == 2 ? gather_holders(request, &profile, table, err) : gather_sites(request, &profile, err)))
        return false;
    scoped_buffer struct buffer buffer = {0};
    if (!profile_write(buffer_open(&buffer), format, &profile, err))
        return false;
    fflush(buffer.file);
    if (!save(request->args[file], &buffer, err))
        return false;
    uint64_t live_bytes = 0;
    vec_each (sample, &profile.samples)
        live_bytes += (uint64_t)sample->site->live_bytes;
    table->estimated = profile.estimated;
    table->incomplete = profile.incomplete;
    TABLE_ROW(table, TEXT(format->name), NUMBER(profile.samples.count), NUMBER(live_bytes),
              NUMBER(buffer.size), TEXT(table_copy_text(table, request->args[file])));
    return true;
}

static const struct command export = {
    .name = "export",
    .arguments = ARGUMENTS,
    .help =
        "write the heap's stacks, or its holders, for other tools; by live, blocks, total, allocs or peak",
    .topic = TOPIC_SITES,
    .flags = USES_COUNTS | LOCAL | ONCE,
    .min_args = 2,
    .max_args = 5,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, export);
