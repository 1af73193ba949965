// cmocka, and a seeded generator for property tests.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **fixture)

static inline uint64_t next_random(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

// A terminated string of up to `size` - 1 bytes from `alphabet`, or of any bytes if that is NULL.
static inline void random_text(uint64_t *seed, const char *alphabet, char *text, size_t size)
{
    size_t length = next_random(seed) % size;
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet ? alphabet[next_random(seed) % __builtin_strlen(alphabet)]
                           : (char)(next_random(seed) % 255 + 1);
    text[length] = '\0';
}
