// Finding a run of words that is repeated at once. It needs no libc, so the agent can use it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define REPEAT_LENGTH_MAX 64

// The length of the shortest run that ends `words` twice over, or 0.
static inline size_t repeat_at_end(const uint64_t *words, size_t count)
{
    for (size_t length = 1; 2 * length <= count && length <= REPEAT_LENGTH_MAX; length++) {
        size_t equal = 0;
        while (equal < length && words[count - 1 - equal] == words[count - 1 - equal - length])
            equal++;
        if (equal == length)
            return length;
    }
    return 0;
}

// Keeps each such run once, in place. Returns how many words are left.
static inline size_t repeats_fold(uint64_t *words, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        words[kept++] = words[i];
        kept -= repeat_at_end(words, kept);
    }
    return kept;
}
