#include "store/when.h"

#include "base/units.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

// `*fields` comes with the date to use if the text has none.
static bool parse_clock(const char *text, struct tm *fields, int64_t *time_ms)
{
    struct tm dated = *fields;
    const char *rest = strptime(text, "%Y-%m-%d", &dated);
    if (rest && (*rest == 'T' || *rest == ' '))
        *fields = dated, text = rest + 1;
    fields->tm_sec = 0;
    fields->tm_isdst = -1;
    rest = strptime(text, "%H:%M", fields);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", fields);
    int fraction_ms = 0;
    if (rest && *rest == '.')
        for (int weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            fraction_ms += weight * (*rest - '0');
    bool zoned = rest && *rest;
    if (zoned)
        rest = strptime(rest, "%z", fields);
    long offset_s = fields->tm_gmtoff;
    *time_ms = 1000 * (int64_t)(zoned ? timegm(fields) - offset_s : mktime(fields)) + fraction_ms;
    return rest && !*rest;
}

// A time of day means the first such time in the recording, whichever day that is in the user's zone.
static bool parse_wall(const char *text, int64_t start_ms, int64_t *time_ms)
{
    for (int day = -1; day <= 1; day++) {
        struct tm fields;
        localtime_r(&(time_t){start_ms / 1000}, &fields);
        fields.tm_mday += day;
        if (!parse_clock(text, &fields, time_ms))
            return false;
        if (*time_ms >= start_ms - start_ms % 1000)
            break;
    }
    // The first second of the recording names its start.
    *time_ms = *time_ms / 1000 == start_ms / 1000 ? MAX(*time_ms, start_ms) : *time_ms;
    return true;
}

bool when_parse(const char *text, const moment_list *moments, size_t *position, struct error *err)
{
    const struct moment *first = moments->items, *last = first + moments->count - 1;
    bool wall = strchr(text, ':'), back = *text == '-';
    int64_t wanted_ms = strcasecmp(text, "end") == 0 ? last->elapsed_ms : 0;
    uint64_t offset_ms = 0;
    if (strcasecmp(text, "start") != 0 && strcasecmp(text, "end") != 0) {
        if (wall ? !parse_wall(text, first->time_ms, &wanted_ms)
                 : !parse_duration(text + (back || *text == '+'), &offset_ms, err))
            return error_usage(err, "'%s' is not a time", text) ||
                   error_remedy(err, "say 90s (after the start), -5m (before the end), 03:15 or %s",
                                format_time(last->time_ms).text);
        offset_ms = MIN(offset_ms, INT64_MAX);
        wanted_ms = wall ? wanted_ms : back ? last->elapsed_ms - (int64_t)offset_ms : (int64_t)offset_ms;
    }
    if (wall ? wanted_ms < first->time_ms || wanted_ms > last->time_ms
             : wanted_ms < 0 || wanted_ms > last->elapsed_ms)
        return error_usage(err, "%s is outside the recording, which runs for %s, from %s to %s", text,
                           format_duration((double)last->elapsed_ms).text, format_time(first->time_ms).text,
                           format_time(last->time_ms).text);
    for (*position = moments->count - 1; *position; --*position)
        if ((wall ? first[*position].time_ms : first[*position].elapsed_ms) <= wanted_ms)
            break;
    return true;
}
