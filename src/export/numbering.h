// Numbers distinct strings from 0, in the order in which they are first seen.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Zero-initialised, it is empty.
struct numbering {
    struct json_t *numbers; // an object, whose keys keep that order
};

uint64_t numbering_get(struct numbering *numbering, const char *text, bool *is_new);
void numbering_deinit(struct numbering *numbering);
