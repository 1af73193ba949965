// Arithmetic on figures that may be UNKNOWN, or made up by a target or a file. What overflows is UNKNOWN too.
#pragma once

#include <stdint.h>

#define UNKNOWN INT64_MIN // for integers; an unknown floating-point value is NAN

static inline int64_t checked_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return a == UNKNOWN || b == UNKNOWN || __builtin_add_overflow(a, b, &sum) ? UNKNOWN : sum;
}

static inline int64_t checked_change(int64_t before, int64_t after)
{
    return before == UNKNOWN ? UNKNOWN : checked_add(after, -before);
}
