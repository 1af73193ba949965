#include "export/profile.h"
#include "report/words.h"

static const struct profile_format formats[] = {
    {.name = "pprof", .media_type = "application/octet-stream", .write = write_pprof},
    {.name = "folded", .media_type = "text/plain; charset=utf-8", .write = write_folded},
    {.name = "flamegraph", .media_type = "text/html; charset=utf-8", .write = write_flamegraph},
};

const struct profile_format *profile_format_find(const char *name, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (word_in(name, formats[i].name))
            return &formats[i];
    error_usage(err, "'%s' is not an export format", name);
    error_remedy(err, "choose pprof, folded or flamegraph");
    return NULL;
}
