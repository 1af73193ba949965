#include "ruby/objects/glimpse.h"

#include "ruby/objects/class_names.h"
#include "ruby/objects/members.h"
#include "ruby/objects/symbols.h"

#include <string.h>

#define GLIMPSE_BYTES 60
#define TRUE_VALUE 0x14
#define FLONUM_ZERO 0x8000000000000002

static char *glimpse_text(struct ruby_reader *reader, const struct ruby_object *string)
{
    scoped_free char *text = ruby_text(reader, string->address, GLIMPSE_BYTES);
    uint64_t size = ruby_text_of(reader->layout, string->address, string->words).size;
    if (!text)
        return NULL;
    return size > strlen(text) ? xasprintf("\"%s\"... (%lu bytes)", text, size) : xasprintf("\"%s\"", text);
}

static char *glimpse_symbol(struct ruby_reader *reader, uint64_t value)
{
    scoped_free char *name = ruby_symbol_name(reader, value);
    return name ? xasprintf(":%s", name) : NULL;
}

static char *glimpse_float(uint64_t bits)
{
    double number;
    memcpy(&number, &bits, sizeof number);
    return xasprintf("%.15g", number);
}

char *ruby_glimpse(struct ruby_reader *reader, const struct ruby_object *object)
{
    switch (object->type) {
    case T_STRING:
        return glimpse_text(reader, object);
    case T_SYMBOL:
        return glimpse_symbol(reader, object->address);
    case T_FLOAT:
        return glimpse_float(object->words[2]);
    case T_ARRAY:
        return xasprintf("length %lu", ruby_array_items(reader, object).count);
    case T_CLASS:
    case T_MODULE:
        return ruby_class_own_name(reader, object->address);
    default:
        return NULL;
    }
}

// A flonum is a double rotated left by three bits. Its tag replaces two bits of the exponent, which follow
// from the third.
static uint64_t flonum_bits(uint64_t value)
{
    uint64_t restored = (value & ~3ULL) | (value >> 63 ? 1 : 2);
    return value == FLONUM_ZERO ? 0 : restored >> 3 | restored << 61;
}

const char *ruby_immediate(struct ruby_reader *reader, uint64_t value, char **text)
{
    if (value & 1) {
        *text = xasprintf("%ld", (int64_t)value >> 1);
        return "Integer";
    }
    if (value & 2) {
        *text = glimpse_float(flonum_bits(value));
        return "Float";
    }
    if (value == reader->layout->nil) {
        *text = xstrdup("nil");
        return "NilClass";
    }
    if (!value || value == TRUE_VALUE) {
        *text = xstrdup(value ? "true" : "false");
        return value ? "TrueClass" : "FalseClass";
    }
    *text = glimpse_symbol(reader, value);
    return *text ? "Symbol" : NULL;
}
