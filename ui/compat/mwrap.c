#include "compat/mwrap.h"

#include "base/progress.h"
#include "base/units.h"
#include "commands/session/controls.h"
#include "compat/mwrap_dump.h"
#include "http/http.h"

#include <limits.h>
#include <string.h>

struct key {
    const char *name;
    bool children; // it applies to each child too, for as long as any runs
    bool (*take)(struct options *options, const char *value, struct error *err);
};

static bool take_socket_dir(struct options *options, const char *value, struct error *err)
{
    (void)options;
    (void)err;
    http_listen_in(value);
    return true;
}

static bool take_bt(struct options *options, const char *value, struct error *err)
{
    struct trace_options *trace = &options->inspection.trace;
    return parse_depth(value, trace->depth_given ? &(unsigned){0} : &trace->depth, err);
}

static bool take_dump_path(struct options *options, const char *value, struct error *err)
{
    (void)options;
    return mwrap_dump_to_path(value, FORMAT_TEXT, err);
}

static bool take_dump_csv(struct options *options, const char *value, struct error *err)
{
    (void)options;
    return mwrap_dump_to_path(value, FORMAT_CSV, err);
}

static bool take_dump_fd(struct options *options, const char *value, struct error *err)
{
    (void)options;
    uint64_t fd = 0;
    if (!parse_number(value, INT_MAX, &fd))
        return error_usage(err, "'%s' is not a descriptor's number", value) ||
               error_remedy(err, "2 is standard error");
    return mwrap_dump_to_fd((int)fd, err);
}

static bool take_dump_min(struct options *options, const char *value, struct error *err)
{
    (void)options;
    uint64_t bytes = 0;
    if (!parse_size(value, &bytes, err))
        return false;
    mwrap_dump_above(bytes);
    return true;
}

static const struct key keys[] = {
    {.name = "socket_dir", .children = true, .take = take_socket_dir},
    {.name = "bt", .take = take_bt},
    {.name = "dump_path", .children = true, .take = take_dump_path},
    {.name = "dump_fd", .children = true, .take = take_dump_fd},
    {.name = "dump_csv", .children = true, .take = take_dump_csv},
    {.name = "dump_min", .take = take_dump_min},
};

static bool take_pair(struct options *options, const char *name, const char *value, struct error *err)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (strcmp(key->name, name) != 0)
            continue;
        if (!value || !*value)
            return error_usage(err, "MWRAP: %s needs a value, as in %s:VALUE", name, name);
        options->inspection.trace.follow_forks |= key->children;
        options->until_exit |= key->children;
        if (key->take(options, value, err))
            return true;
        err->kind = ERROR_USAGE;
        return error_wrap(err, "MWRAP: %s: %s", name, err->cause);
    }
    // mwrap passes over what it does not know, so a variable that worked there must not fail here.
    progress_notice("MWRAP: ignored '%s'; the keys are socket_dir, bt, dump_path, dump_fd, dump_csv and "
                    "dump_min",
                    name);
    return true;
}

bool mwrap_apply(const char *text, struct options *options, struct error *err)
{
    if (!options->inspection.trace.depth_given)
        options->inspection.trace.depth = 0;
    scoped_free char *copy = xstrdup(text);
    for (char *rest = copy, *pair; (pair = strsep(&rest, ","));) {
        pair += strspn(pair, " \t");
        const char *name = strsep(&pair, ":");
        if ((*name || pair) && !take_pair(options, name, pair, err))
            return false;
    }
    return options->inspection.trace.depth_given = true;
}

bool mwrap_configure(struct options *options, struct error *err)
{
    const char *text = getenv("MWRAP");
    return !text || mwrap_apply(text, options, err);
}
