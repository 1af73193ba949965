#include "jvm/objects/values.h"

#include "base/text.h"
#include "jvm/wire/unicode.h"

#include <string.h>

#define CUT "..."

// With the fewest digits that parse back to the same number.
static char *real_text(double number, bool single)
{
    char text[40];
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) == number)
            break;
    }
    return xstrdup(text);
}

char *primitive_text(struct java_value value)
{
    union {
        uint64_t bits;
        float single;
        double twice;
    } real = {.bits = value.bits};
    char character[8];
    unsigned spare_bits = 64 - 8 * value_width(value.letter);
    switch (value.letter) {
    case 'Z':
        return xstrdup(value.bits ? "true" : "false");
    case 'C':
        unicode_put(character, (uint16_t)value.bits);
        return xasprintf("'%s'", character);
    case 'F':
    case 'D':
        return real_text(value.letter == 'F' ? real.single : real.twice, value.letter == 'F');
    default:
        return spare_bits < 64 ? xasprintf("%ld", (int64_t)(value.bits << spare_bits) >> spare_bits) : NULL;
    }
}

// `step` values make one UTF-16 unit, the low byte first.
static uint32_t unit_at(const value_list *values, size_t index, size_t step)
{
    if (index + step > values->count)
        return 0;
    return (uint16_t)(values->items[index].bits | (step == 2 ? values->items[index + 1].bits << 8 : 0));
}

// A String's array is a char[] up to JDK 8, and since then a byte[] in Latin-1 or UTF-16. JDWP's own command
// for strings would copy the whole of one, however long.
char *string_text(struct mirror *mirror, uint64_t string, size_t limit)
{
    uint64_t array = mirror_follow(mirror, string, "value");
    if (!array)
        return NULL;
    size_t step = mirror_field(mirror, string, "coder").bits ? 2 : 1;
    scoped_vec value_list values = {0};
    mirror_elements(mirror, array, 0, (limit + 1) * step, &values);
    char *text = xcalloc(values.count + 1, 8), *end = text;
    size_t i = 0;
    for (; i < MIN(values.count, limit * step); i += step) {
        uint32_t unit = unit_at(&values, i, step),
                 pair = unicode_pair(unit, unit_at(&values, i + step, step));
        end = unicode_put(end, pair ?: unit);
        i += pair ? step : 0;
    }
    stpcpy(end, i < values.count ? CUT : "");
    return text;
}

char *bytes_text(struct mirror *mirror, uint64_t array, size_t first, size_t count, size_t limit)
{
    scoped_vec value_list values = {0};
    mirror_elements(mirror, array, first, MIN(count, limit), &values);
    char *text = xcalloc(values.count + 1, 8), *end = text;
    vec_each (value, &values)
        end = (uint8_t)value->bits ? mempcpy(end, &(char){(char)value->bits}, 1) : unicode_put(end, 0);
    stpcpy(end, count > limit ? CUT : "");
    return text;
}

char *quoted(char *text)
{
    scoped_free char *bare = text;
    return bare ? xasprintf("\"%s\"", bare) : NULL;
}

static bool is_box(const struct java_class *class)
{
    return text_starts(class->name, "java.lang.") &&
           (class_is(class, "java.lang.Number") || class_is(class, "java.lang.Boolean") ||
            class_is(class, "java.lang.Character"));
}

char *java_glimpse(struct mirror *mirror, uint64_t object, const struct java_class *class)
{
    if (class->is_array)
        return xasprintf("length %zu", mirror_length(mirror, object));
    if (class_is(class, "java.lang.String"))
        return quoted(string_text(mirror, object, GLIMPSE_CHARS));
    if (is_box(class))
        return primitive_text(mirror_field(mirror, object, "value"));
    if (class_is(class, "java.lang.Enum") || class_is(class, "java.lang.Thread"))
        return string_text(mirror, mirror_follow(mirror, object, "name"), GLIMPSE_CHARS);
    const struct java_class *meant =
        class_is(class, "java.lang.Class") ? mirror_reflected(mirror, object) : NULL;
    return meant ? xstrdup(meant->name) : NULL;
}
