// Sizes, counts and times, as people type and read them.
#pragma once

#include "base/error.h"

#include <stdint.h>

// "4096", "512k", "512KiB", "1.5M". Every unit is binary.
bool parse_size(const char *text, uint64_t *bytes, struct error *err);
// "250ms", "5s", "1.5m", "2h", "1d"; a bare number is seconds.
bool parse_duration(const char *text, uint64_t *ms, struct error *err);
// Decimal digits alone, up to `max`.
bool parse_number(const char *text, uint64_t max, uint64_t *number);

// Returned by value, so that `format_size(n).text` can stand in an argument list.
struct short_text {
    char text[40];
};

struct short_text format_size(double bytes);    // 512, 62.1M, -4.0K
struct short_text format_count(int64_t count);  // 508,211
struct short_text format_duration(double ms);   // 0.4ms, 250ms, 1.5s, 2m05s, 3h20m, 2d04h
struct short_text format_time(int64_t wall_ms); // 2026-01-05T10:00:00.250Z
