#include "memory/window.h"

#include <string.h>

#define UNIT PAGE_BYTES_MIN

static uint64_t first_bits(size_t count)
{
    return count ? UINT64_MAX >> (PRESENCE_UNITS - count) : 0;
}

struct window_buffer window_create(void)
{
    return (struct window_buffer){.words = xcalloc(1, WINDOW_BYTES)};
}

static void clear_absent(struct window_buffer *buffer, size_t units, uint64_t present)
{
    for (uint64_t stale = buffer->filled & first_bits(units) & ~present; stale; stale &= stale - 1)
        memset((uint8_t *)buffer->words + (size_t)__builtin_ctzl(stale) * UNIT, 0, UNIT);
    buffer->filled = (buffer->filled & ~first_bits(units)) | present;
}

void window_clear(struct window_buffer *buffer, size_t units)
{
    clear_absent(buffer, units, 0);
    buffer->missed_swap = false;
}

void window_fill(struct window_buffer *buffer, const struct memory *memory, uint64_t address, size_t units,
                 bool avoids_swap)
{
    struct presence presence = memory_presence(memory, address, units);
    uint64_t readable = presence.resident | (avoids_swap ? 0 : presence.swapped), present = 0;
    for (size_t first = 0, count; first < units; first += count ?: 1) {
        for (count = 0; first + count < units && readable >> (first + count) & 1;)
            count++;
        uint8_t *bytes = (uint8_t *)buffer->words + first * UNIT;
        if (count)
            count = memory_read_some(memory, address + first * UNIT, bytes, count * UNIT) / UNIT;
        present |= first_bits(count) << first;
    }
    clear_absent(buffer, units, present);
    buffer->missed_swap = avoids_swap && presence.swapped;
}
