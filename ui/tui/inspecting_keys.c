#include "tui/inspecting_keys.h"

#include "commands/columns.h"
#include "shell/completion.h"
#include "store/recorder.h"
#include "tui/input.h"

#include <curses.h>
#include <string.h>

#define SAMPLING "512k"

static void press_view(const struct draw_context *context, int key)
{
    (void)context;
    size_t count = screen.tabs.count;
    if (key == 'v' || key == 'V')
        tabs_next_panel(key == 'v' ? 1 : -1);
    else if (count && (key == '\t' || key == KEY_BTAB))
        tabs_show((screen.current + (key == '\t' ? 1 : count - 1)) % count);
    for (size_t i = 0; i < count; i++)
        if (screen.tabs.items[i].view->digit == key - '0')
            tabs_show(i);
}

static void run_typed(const char *line)
{
    scoped_words word_list words = {0};
    const struct command *command = NULL;
    struct error err = {0};
    size_t used = 0;
    if (words_split(line, &words, &err) && words.count)
        command = command_find(words.items, words.count, &used, &err);
    if (!command && err.kind != ERROR_NONE)
        screen_say(STYLE_BAD, "%s", error_text(&err).text);
    if (!command || !screen.target)
        return;
    if (strcmp(command->name, "quit") == 0) // the way out that shows what went wrong, if anything does
        screen.ending = true;
    else if (command->flags & (CONTROLS | SILENT))
        control_send(&words, NULL);
    else
        screen_open_command(&words);
}

static void say_matches(const char *matches)
{
    screen_say(STYLE_PLAIN, "%s", matches);
}

static const struct input_kind prompt = {.prompt = ":", .command = run_typed, .offer = say_matches};

static void press_prompt(const struct draw_context *context, int key)
{
    (void)key;
    for (size_t i = 0; context->table && i < table_rows(context->table); i++)
        if (map_get(&screen_panel()->listing->ready, i))
            completion_learn(context->table, i);
    input_open(&prompt, "");
}

static const struct view_key view_keys[] = {
    {.key = '\t', .name = "Tab 0-9", .help = "change the view", .press = press_view},
    {.key = KEY_BTAB, .press = press_view},
    {.key = '0', .press = press_view},
    {.key = '1', .press = press_view},
    {.key = '2', .press = press_view},
    {.key = '3', .press = press_view},
    {.key = '4', .press = press_view},
    {.key = '5', .press = press_view},
    {.key = '6', .press = press_view},
    {.key = '7', .press = press_view},
    {.key = '8', .press = press_view},
    {.key = '9', .press = press_view},
    {.key = 'v', .name = "v V", .help = "show the view in its next or previous way", .press = press_view},
    {.key = 'V', .press = press_view},
    {.key = ':', .label = "command", .help = "type any command; Tab completes", .press = press_prompt},
};

static char *work_depth(struct target *target, int key)
{
    unsigned depth = target->snapshot.depth;
    scoped_free char *line =
        xasprintf("bt %u", key == '+' ? MIN(depth + 1, REGION_DEPTH_MAX) : MAX(depth, 1) - 1);
    return control_run(target, line);
}

static char *work_sampling(struct target *target, int key)
{
    (void)key;
    const struct sampling_stats *sampling = &target->snapshot.stats.sampling;
    return control_run(target, sampling->automatic ? "sample " SAMPLING
                               : sampling->bytes   ? "sample 0"
                                                   : "sample auto");
}

static const struct panel_kind diff = {.command = "diff", .refresh = REFRESH_ON_TICK};

static const struct view_key control_keys[] = {
    {.key = '+',
     .name = "+ -",
     .label = "depth",
     .help = "keep more or fewer frames of each stack",
     .work = work_depth},
    {.key = '-', .work = work_depth},
    {.key = 'r',
     .label = "reset",
     .help = "start every figure over from zero",
     .command = "reset",
     .question = "A reset forgets every figure so far."},
    {.key = 'T', .label = "trim", .help = "have the allocator give back its free memory", .command = "trim"},
    {.key = 's',
     .label = "sample",
     .help = "in turn: sample once per " SAMPLING ", count exactly, choose by the cost",
     .work = work_sampling},
};

static void press_record(const struct draw_context *context, int key)
{
    (void)context, (void)key;
    scoped_free char *line = xasprintf("record %d.rec", screen.pid);
    input_open(&prompt, line);
}

static const struct view_key record_keys[] = {
    {.key = 'S', .help = "start a recording", .press = press_record},
};

static bool may_record(struct target *target)
{
    return target_can(target, TARGET_ASKABLE) && !target_can(target, TARGET_SAVED) && !recorder_is_armed();
}

static bool is_recording(struct target *target)
{
    (void)target;
    return recorder_path();
}

static char *label_recording(struct target *target)
{
    (void)target;
    return xstrdup("recording");
}

static const struct screen_addon record_addon = {.applies = may_record, KEYS(record_keys)};
static const struct screen_addon recording_addon = {.applies = is_recording, .label = label_recording};
REGISTER(screen_addons, record_addon);
REGISTER(screen_addons, recording_addon);

static const struct view_key mark_keys[] = {
    {.key = 'm', .label = "mark", .help = "remember the figures of this moment", .command = "mark"},
    {.key = 'd', .label = "diff", .help = "show what has changed since the mark", .opens = &diff},
};

static const struct column target_columns[] = {
    PID_COLUMN,
    RSS_COLUMN,
    LIVE_BYTES_COLUMN(),
    {.key = "state", .title = "STATE", .type = COLUMN_TEXT, .help = "how it ended, if it has"},
    COMMAND_COLUMN,
    {.key = "target", .title = "", .type = COLUMN_ADDRESS, .detail = true},
};

static void *fetch_targets(const struct fetch_context *fetch_context)
{
    table_add_columns(fetch_context->table, target_columns, COUNT_OF(target_columns));
    vec_each (target, &fetch_context->target->inspection->targets) {
        const struct snapshot *snapshot = &(*target)->snapshot;
        TABLE_ROW(fetch_context->table, NUMBER(snapshot->pid), NUMBER(snapshot->rss_bytes),
                  NUMBER(snapshot->counted ? snapshot->stats.live_bytes : UNKNOWN),
                  TEXT(*snapshot->ended ? snapshot->ended : "running"), TEXT(snapshot->command),
                  NUMBER((uintptr_t)*target));
    }
    return NULL;
}

static void press_follow(const struct draw_context *context, int key)
{
    (void)key;
    if (!context->cells)
        return;
    screen_follow((uintptr_t)cell_at(context->table, context->cells, "target").number);
    tabs_show(screen.current);
}

static const struct view_key follow_keys[] = {
    {.key = '\n', .name = "Enter", .label = "show", .help = "turn to this process", .press = press_follow},
};

static const struct panel_kind targets = {.title = "processes",
                                          .refresh = REFRESH_ON_TICK,
                                          .identity = "target",
                                          KEYS(follow_keys),
                                          .fetch = fetch_targets};

static const struct panel_kind all_sites = {
    .title = "sites of all the processes",
    .command = "sites sum",
    .refresh = REFRESH_ON_TICK,
    .identity = "id",
    .columns = "location live_bytes live_blocks kind allocs total_bytes temporary"};

static const struct view_key target_keys[] = {
    {.key = 'a', .label = "all", .help = "the sites of all the processes, added up", .opens = &all_sites},
    {.key = 'p',
     .label = "process",
     .help = "choose among the processes that are followed",
     .opens = &targets},
};

#define GROUP(array, hinted)                                             \
    (struct key_group)                                                   \
    {                                                                    \
        .keys = (array), .count = COUNT_OF(array), .unhinted = !(hinted) \
    }

void inspecting_add_keys(key_groups *groups, const struct overview *overview)
{
    vec_each (addon, &overview->addons)
        vec_push(groups, (struct key_group){.keys = (*addon)->keys, .count = (*addon)->key_count});
    if (overview->target_count > 1 && screen.target)
        vec_push(groups, GROUP(target_keys, true));
    vec_push(groups, GROUP(view_keys, true));
    if (!screen.target || overview->saved)
        return;
    vec_push(groups, GROUP(control_keys, overview->live && overview->snapshot.tracing));
    vec_push(groups, GROUP(mark_keys, snapshot_has_sites(&overview->snapshot)));
}
