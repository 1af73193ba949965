// The one UTF-8 encoder. It needs no libc and no locale, so code inside a target uses it too.
#pragma once

#include <stdint.h>

// Writes one code point, and gives the number of bytes: at most 4.
static inline unsigned utf8_encode(uint32_t point, char *out)
{
    unsigned size = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (unsigned i = size - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    *out = (char)(size > 1 ? 0xf00 >> size | point : point);
    return size;
}
