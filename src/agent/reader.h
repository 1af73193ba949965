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

// A walk over one thread's script frames, from the innermost.
struct script_walk {
    const void *facts;                  // what the plugin found out for its reader
    bool (*readable)(uint64_t address); // for a pointer that may dangle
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

// ---- For readers

#define FIELD(type, base, offset) (*(const type *)((base) + (offset)))
#define WORD(base, offset) FIELD(uint64_t, base, offset)

static inline uint64_t script_mix(uint64_t key, uint64_t word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 32;
}

// A freed script leaves its addresses to the next, so a key must cover text, not only where it lies.
static inline uint64_t script_digest(uint64_t key, uint64_t text, uint64_t size)
{
    uint64_t last = 0;
    for (uint64_t at = 0; at + 8 < size; at += 8)
        key = script_mix(key, WORD(text, at));
    if (size >= 8)
        last = WORD(text, size - 8);
    else
        for (uint64_t at = 0; at < size; at++)
            last = last << 8 | FIELD(uint8_t, text, at);
    return script_mix(key + size, last);
}

// Adds the next text. Of one that is longer than `limit`, the end says more.
static inline void script_append(struct script_name *name, uint64_t text, uint64_t size, uint64_t limit)
{
    for (uint64_t at = size > limit ? size - limit : 0; at < size; at++)
        name->text[name->size++] = FIELD(char, text, at) ?: '?';
    name->size++;
}
