// A script reader: a plugin's code that tells the agent which script lines a thread is running. It is built
// like the agent and lies beside it. It is called inside the allocator, on any thread, at any moment of the
// interpreter's life, so it must not allocate, lock, write to the interpreter or change errno.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/utf8.h"

#define SCRIPT_FACT_BYTES 256
#define SCRIPT_FILE_MAX 600
#define SCRIPT_FUNCTION_MAX 150

#define KNOWN_PAGES 2048

// A page that is known to be readable has the address of its last byte in `known_pages`, at this index.
static inline uint64_t known_page_index(uint64_t address)
{
    return (address >> 12 ^ address >> 23) % KNOWN_PAGES;
}

static inline bool page_is_known(const uint64_t *known_pages, uint64_t address)
{
    return __atomic_load_n(&known_pages[known_page_index(address)], __ATOMIC_RELAXED) == (address | 4095);
}

// A walk over one thread's script frames, from the innermost.
struct script_walk {
    const void *facts;                  // what the plugin found out for its reader
    bool (*readable)(uint64_t address); // for a pointer that may dangle
    const uint64_t *known_pages;        // for which that need not be called
    bool named;                         // functions are wanted, not only lines
    uint64_t key;                       // of the frame: equal keys must mean equal names
    uint64_t collections;               // set, with the first frame, by a reader whose runtime counts them
    uint64_t own[6];                    // the reader's; the first is 0 at the start
};

// `text` is the file and then the function, in UTF-8, each ended by a zero byte.
struct script_name {
    uint32_t line, size;
    char text[SCRIPT_FILE_MAX + SCRIPT_FUNCTION_MAX + 10];
};

// Writes at most 4 bytes of UTF-8, and gives their number. As in Python, a lone surrogate stands for a byte
// of a file name.
static inline unsigned script_encode(uint32_t point, char *out)
{
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *out = (char)(point ?: '?');
        return 1;
    }
    return utf8_encode(point, out);
}

// Moves to the next frame, and sets `key`. False if there is none.
bool script_next(struct script_walk *walk);
// Names the frame, in `name`, which starts zeroed. It is called only for a key that is new, and may be slow.
void script_describe(const struct script_walk *walk, struct script_name *name);

// A short cut, for when only the innermost line is wanted: a key for the line of the frame that script_next()
// would give first. Equal keys must mean equal lines. It may always give 0, and then the frames are walked.
uint64_t script_top_frame_key(const void *facts, const uint64_t *known_pages);

// A reader's code begins with this: offsets from its start.
struct reader_exports {
    uint32_t next, describe, top_frame_key;
};
