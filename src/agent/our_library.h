// An ELF note by which the agent knows the libraries that meminspect loads into a process. What they allocate
// is not the program's, and is not counted.
#pragma once

#include <stdint.h>

#define OUR_NOTE_NAME "meminspect"
#define OUR_NOTE_TYPE 0x7073696d

// Once in each such library.
#define DEFINE_OUR_NOTE()                                                         \
    static const struct {                                                         \
        uint32_t name_size, value_size, type;                                     \
        char name[(sizeof OUR_NOTE_NAME + 3) / 4 * 4];                            \
    } our_note __attribute__((section(".note.meminspect"), aligned(4), used)) = { \
        .name_size = sizeof OUR_NOTE_NAME, .type = OUR_NOTE_TYPE, .name = OUR_NOTE_NAME}
