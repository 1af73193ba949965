// The time cursor of a recording: every view shows the moment that it stands at.
#include "base/units.h"
#include "store/replay.h"
#include "tui/view.h"

#define LEAPS 20 // across the recording

static bool applies(struct target *target)
{
    return replay_of(target) != NULL;
}

static char *label(struct target *target)
{
    const moment_list *moments = replay_moments(replay_of(target));
    const struct moment *now = &moments->items[replay_position(replay_of(target))];
    return xasprintf("at %s of %s  %.19sZ", format_duration((double)now->elapsed_ms).text,
                     format_duration((double)moments->items[moments->count - 1].elapsed_ms).text,
                     format_time(now->time_ms).text);
}

// The next tick in a direction, or the end.
static size_t step(const moment_list *moments, size_t position, bool forward)
{
    while (position != (forward ? moments->count - 1 : 0)) {
        position = forward ? position + 1 : position - 1;
        if (moments->items[position].tick)
            break;
    }
    return position;
}

static size_t destination(const struct replay *replay, int key)
{
    const moment_list *moments = replay_moments(replay);
    size_t position = replay_position(replay), last = moments->count - 1;
    int64_t now_ms = moments->items[position].elapsed_ms, leap_ms = moments->items[last].elapsed_ms / LEAPS;
    switch (key) {
    case '{':
        return MIN(replay_find(replay, now_ms - leap_ms), step(moments, position, false));
    case '}':
        return MAX(replay_find(replay, now_ms + leap_ms), step(moments, position, true));
    case '(':
        return 0;
    case ')':
        return last;
    default:
        return step(moments, position, key == ']');
    }
}

static char *move(struct target *target, int key)
{
    struct replay *replay = replay_of(target);
    struct error err;
    return replay_seek(replay, target->inspection, destination(replay, key), &err)
               ? NULL
               : xstrdup(error_text(&err).text);
}

static const struct view_key keys[] = {
    {.key = '[', .name = "[ ]", .label = "step", .help = "one snapshot earlier or later", .work = move},
    {.key = ']', .work = move},
    {.key = '{',
     .name = "{ }",
     .label = "leap",
     .help = "a twentieth of the recording earlier or later",
     .work = move},
    {.key = '}', .work = move},
    {.key = '(', .name = "( )", .help = "to the start or the end of the recording", .work = move},
    {.key = ')', .work = move},
};

static const struct screen_addon time_cursor = {.applies = applies, .label = label, KEYS(keys)};
REGISTER(screen_addons, time_cursor);
