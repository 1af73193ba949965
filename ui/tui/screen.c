#include "tui/screen.h"

#include "base/clock.h"

#include <curses.h>

#define MESSAGE_MS 6000

struct screen screen;

void screen_say(enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    free(screen.message);
    screen.message = xvasprintf(format, args);
    va_end(args);
    screen.message_style = style;
    screen.message_until_ms =
        style == STYLE_BAD || style == STYLE_WARN ? UINT64_MAX : clock_now_ms() + MESSAGE_MS;
}

struct short_text key_title(const struct view_key *key)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s", key->name ?: keyname(key->key) ?: "");
    return name;
}
