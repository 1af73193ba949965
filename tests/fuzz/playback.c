#include "playback.h"

#include "analysis/marks.h"
#include "export/format.h"
#include "export/profile.h"
#include "fuzz.h"

#include <jansson.h>

bool playback_open(struct playback *playback, const char *path)
{
    struct error err;
    struct inspection *inspection = &playback->inspection;
    REQUIRE(inspection_init(inspection, &(struct inspection_options){.interval_ms = 1000}, &err));
    playback->replay = replay_create(path, (struct replay_options){0}, &err);
    if (!playback->replay)
        return false;
    size_t last = replay_moments(playback->replay)->count - 1;
    if (!replay_seek(playback->replay, inspection, last, &err) ||
        !replay_seek(playback->replay, inspection, 0, &err))
        return false;
    vec_each (target, &inspection->targets)
        marks_add(*target, mark_take(*target, ""));
    return replay_seek(playback->replay, inspection, last, &err);
}

void playback_close(struct playback *playback)
{
    inspection_deinit(&playback->inspection);
    replay_destroy(playback->replay);
}

static void check_output(const struct table *table, enum format format)
{
    scoped_free char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    write_table(out, format, table);
    fclose(out);
    REQUIRE(strlen(text) == size && !strchr(text, '\033'));
    json_auto_t *parsed = format == FORMAT_JSON ? json_loads(text, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    REQUIRE(format != FORMAT_JSON || parsed);
}

bool playback_run(struct playback *playback, const char *line)
{
    struct error err;
    scoped_words word_list words = {0};
    scoped_table struct table table = {0};
    const struct command *command = words_split(line, &words, &err) && words.count
                                        ? command_find(words.items, words.count, &(size_t){0}, &err)
                                        : NULL;
    if (!command || command->flags & LOCAL ||
        !command_run_line(&playback->inspection, line, (struct command_options){.default_limit = 25}, &table,
                          &err))
        return false;
    for (enum format format = FORMAT_TEXT; format <= FORMAT_JSON; format++)
        check_output(&table, format);
    return true;
}

void playback_export(struct playback *playback)
{
    static const char *const formats[] = {"pprof", "folded", "flamegraph"};
    struct error err;
    SCOPED(profile_deinit) struct profile profile = {.measure = MEASURE_LIVE_BYTES};
    scoped_fclose FILE *out = fopen("/dev/null", "we");
    vec_each (target, &playback->inspection.targets)
        if ((*target)->snapshot.counted)
            profile_add(&profile, &(*target)->snapshot);
    for (size_t i = 0; profile.snapshots.count && i < COUNT_OF(formats); i++)
        REQUIRE(profile_write(out, profile_format_find(formats[i], &err), &profile, &err));
}
