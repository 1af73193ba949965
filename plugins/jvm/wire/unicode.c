#include "jvm/wire/unicode.h"

#include <stdio.h>

#include "base/utf8.h"

#define HALF_BYTES 3

// A zero would end the text, and half a surrogate pair has no encoding.
char *unicode_put(char *end, uint32_t code)
{
    if (!code || (code >= 0xd800 && code < 0xe000))
        return end + sprintf(end, "\\u%04x", code);
    end += utf8_encode(code, end);
    *end = '\0';
    return end;
}

uint32_t unicode_pair(uint32_t high, uint32_t low)
{
    return high >> 10 == 0x36 && low >> 10 == 0x37 ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

// The UTF-16 unit in 0xd000-0xdfff that `text` starts with, or 0.
static uint32_t half_at(const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    return bytes[0] == 0xed && (bytes[1] & 0xc0) == 0x80 && (bytes[2] & 0xc0) == 0x80
               ? 0xd000 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3f)
               : 0;
}

char *unicode_from_modified(char *text)
{
    if (!text)
        return NULL;
    char *end = text;
    for (const char *at = text; *at;) {
        uint32_t pair = half_at(at) ? unicode_pair(half_at(at), half_at(at + HALF_BYTES)) : 0;
        if (pair) {
            end = unicode_put(end, pair);
            at += 2 * (size_t)HALF_BYTES;
        } else {
            *end++ = *at++;
        }
    }
    *end = '\0';
    return text;
}
