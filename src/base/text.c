#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wchar.h>

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

// Our text is UTF-8 whatever the user's locale. Gives the locale to go back to.
static locale_t enter_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    return uselocale(utf8);
}

// The length of the character at `text`, or 0 for an invalid byte.
static size_t decode(const char *text, wchar_t *character)
{
    *character = (unsigned char)*text;
    if (*character < 0x80)
        return 1;
    size_t length = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    return length > 4 || *character > 0x10ffff ? 0 : length;
}

static bool is_control(wchar_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

static char *escape(const char *text, bool controls)
{
    locale_t before = enter_utf8();
    char *out = xcalloc(strlen(text) + 1, 4);
    for (char *next = out; *text;) {
        wchar_t character = 0;
        size_t length = decode(text, &character);
        if (!length || (controls && is_control(character))) {
            next += snprintf(next, 5, "\\x%02x", (unsigned char)*text++);
        } else {
            next = mempcpy(next, text, length);
            text += length;
        }
    }
    uselocale(before);
    return out;
}

char *text_valid(const char *text)
{
    return escape(text, false);
}

char *text_printable(const char *text)
{
    return escape(text, true);
}

static size_t measure(const char *text, size_t columns, size_t *width)
{
    locale_t before = enter_utf8();
    size_t used = 0;
    for (*width = 0; text[used];) {
        wchar_t character = 0;
        size_t length = decode(text + used, &character);
        int cells = length ? wcwidth(character) : 1;
        size_t wider = *width + (size_t)(cells < 0 ? 1 : cells);
        if (wider > columns)
            break;
        *width = wider;
        used += length ? length : 1;
    }
    uselocale(before);
    return used;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    measure(text, SIZE_MAX, &width);
    return width;
}

size_t text_fit(const char *text, size_t columns)
{
    size_t width = 0;
    return measure(text, columns, &width);
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

char *text_after_bom(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return (char *)text + (text_starts(text, mark) ? strlen(mark) : 0);
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void text_append(char **text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *more = xvasprintf(format, args);
    va_end(args);
    scoped_free char *before = *text;
    *text = xasprintf("%s%s", before ?: "", more);
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strlen(b);
    scoped_free size_t *row = xcalloc(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void nearest_offer(struct nearest *nearest, const char *word)
{
    size_t distance = edit_distance(nearest->typed, word);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = word;
        nearest->distance = distance;
    }
}

bool nearest_is_close(const struct nearest *nearest)
{
    return nearest->best && 2 * nearest->distance < strlen(nearest->typed);
}
