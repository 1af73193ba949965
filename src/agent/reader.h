// A script reader: a plugin's code that tells the agent which script lines a thread is running. It is built
// like the agent and lies beside it. It is called inside the allocator, on any thread, at any moment of the
// interpreter's life, so it must not allocate, lock, write to the interpreter or change errno.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCRIPT_FACT_BYTES 256
#define SCRIPT_FILE_MAX 600
#define SCRIPT_FUNCTION_MAX 150

#define KNOWN_PAGES 2048

// Where the number of a page stands in `known_pages`, if it is known to be readable.
static inline uint64_t known_page_index(uint64_t page)
{
    return (page ^ page >> 11) % KNOWN_PAGES;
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

// Moves to the next frame, and sets `key`. False if there is none.
bool script_next(struct script_walk *walk);
// Names the frame, in a `name` that is all zeros. It is called only for a key that is new, and may be slow.
void script_describe(const struct script_walk *walk, struct script_name *name);

// A reader's code begins with this: offsets from its start.
struct reader_exports {
    uint32_t next, describe;
};
