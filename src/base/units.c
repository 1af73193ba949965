#include "base/units.h"

#include "base/memory.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"

// Digits with an optional fraction, whatever the locale. Gives what follows, or NULL.
static const char *parse_decimal(const char *text, long double *value)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    if (!whole && !fraction)
        return NULL;
    const char *end = text + whole + (fraction ? fraction + 1 : 0);
    *value = 0;
    for (const char *digit = text; digit < end; digit++)
        if (*digit != '.')
            *value = *value * 10 + (*digit - '0');
    *value /= powl(10, fraction);
    return end + strspn(end, " ");
}

static bool scale(long double value, uint64_t unit, uint64_t *result)
{
    if (!unit || !(value * unit < 0x1p62L))
        return false;
    *result = (uint64_t)roundl(value * unit);
    return true;
}

static uint64_t size_unit(const char *name)
{
    static const char letters[] = "kmgt";
    if (!*name || !strcasecmp(name, "b"))
        return 1;
    const char *letter = strchr(letters, *name | 0x20);
    if (!letter || (name[1] && strcasecmp(name + 1, "b") != 0 && strcasecmp(name + 1, "ib") != 0))
        return 0;
    return KIB << (10 * (letter - letters));
}

bool parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    long double value = 0;
    const char *unit = parse_decimal(text, &value);
    if (!unit || !scale(value, size_unit(unit), bytes))
        return error_usage(err, "'%s' is not a size", text) ||
               error_remedy(err, "write it as 4096, 512k or 1.5M");
    return true;
}

static uint64_t duration_unit(const char *name)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"", 1000},   {"ms", 1},      {"s", 1000},    {"sec", 1000},
                 {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (!strcasecmp(name, units[i].name))
            return units[i].ms;
    return 0;
}

bool parse_duration(const char *text, uint64_t *ms, struct error *err)
{
    long double value = 0;
    const char *unit = parse_decimal(text, &value);
    if (!unit || !scale(value, duration_unit(unit), ms))
        return error_usage(err, "'%s' is not a time", text) ||
               error_remedy(err, "write it as 250ms, 5s or 2m");
    return true;
}

bool parse_number(const char *text, uint64_t max, uint64_t *number)
{
    size_t length = strspn(text, DIGITS);
    if (!length || length > 19 || text[length])
        return false;
    *number = strtoull(text, NULL, 10);
    return *number <= max;
}

struct short_text format_size(double bytes)
{
    struct short_text out;
    const char *unit = " KMGTPE";
    for (; fabs(bytes) >= (*unit == ' ' ? 1023.5 : 1023.95) && unit[1]; unit++)
        bytes /= 1024;
    if (*unit == ' ')
        snprintf(out.text, sizeof out.text, "%ld", lround(bytes));
    else
        snprintf(out.text, sizeof out.text, "%.1f%c", bytes, *unit);
    return out;
}

struct short_text format_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct short_text out = {{0}};
    char *next = out.text;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return out;
}

struct short_text format_duration(double ms)
{
    struct short_text out;
    long s = lround(ms / 1000);
    if (ms < 999.5)
        snprintf(out.text, sizeof out.text, "%.*fms", ms > 0 && ms < 10, ms);
    else if (s < 60)
        snprintf(out.text, sizeof out.text, "%.1fs", ms / 1000);
    else if (s < 3600)
        snprintf(out.text, sizeof out.text, "%ldm%02lds", s / 60, s % 60);
    else if (s < 86400)
        snprintf(out.text, sizeof out.text, "%ldh%02ldm", s / 3600, s / 60 % 60);
    else
        snprintf(out.text, sizeof out.text, "%ldd%02ldh", s / 86400, s / 3600 % 24);
    return out;
}

struct short_text format_time(int64_t wall_ms)
{
    struct short_text out;
    struct tm parts = {0};
    gmtime_r(&(time_t){wall_ms / 1000}, &parts);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", abs((int)(wall_ms % 1000)));
    return out;
}
