// From an instruction to its line. The reader shares this header.
#pragma once

#include <stdint.h>

struct line_table {
    const uint8_t *at, *end;
    uint32_t first_line;
    unsigned minor; // of the Python that wrote it
};

// Six bits to a byte, lowest first; the lowest of all is the sign.
static inline int32_t python_signed_number(const uint8_t *at, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        value |= (*at & 63U) << shift;
        if (!(*at++ & 64))
            break;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

// Before 3.10 an entry is the bytes of code up to where the line changes, and the change.
static inline uint32_t python_line_by_changes(struct line_table table, uint64_t position)
{
    uint32_t line = table.first_line;
    for (uint64_t start = 0; table.end - table.at >= 2 && (start += table.at[0]) <= 2 * position;
         table.at += 2)
        line += (uint32_t)(int8_t)table.at[1];
    return line;
}

// In 3.10 it is the bytes of code on a line, and the change that leads to the line; -128 if they are on none.
static inline uint32_t python_line_by_ranges(struct line_table table, uint64_t position)
{
    uint32_t line = table.first_line;
    for (uint64_t covered = 0; table.end - table.at >= 2 && covered <= 2 * position; table.at += 2) {
        line += table.at[1] == 0x80 ? 0 : (uint32_t)(int8_t)table.at[1];
        covered += table.at[0];
    }
    return line;
}

// From 3.11 it begins with the bits 1, its form (4) and its instructions less one (3).
static inline uint32_t python_line_by_locations(struct line_table table, uint64_t position)
{
    uint32_t line = table.first_line;
    for (uint64_t covered = 0; table.at < table.end && covered <= position; table.at++) {
        if (*table.at < 0x80)
            continue;
        unsigned form = *table.at >> 3 & 15;
        if (form == 13 || form == 14)
            line += (uint32_t)python_signed_number(table.at + 1, table.end);
        else if (form == 11 || form == 12)
            line += form - 10;
        covered += (*table.at & 7U) + 1;
    }
    return line;
}

// An instruction that is on no line gets the line before it.
static inline uint32_t python_line_at(struct line_table table, uint64_t position)
{
    return table.minor < 10    ? python_line_by_changes(table, position)
           : table.minor == 10 ? python_line_by_ranges(table, position)
                               : python_line_by_locations(table, position);
}
