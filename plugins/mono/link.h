// The inspector's way to the board of one Mono process.
#pragma once

#include "inspect/objects.h"
#include "mono/board.h"

struct link {
    int fd;        // the board's memfd under `run`, which outlives the process; else the process's memory
    uint64_t base; // of the board in that
    bool writable;
    struct board_head head; // as last read

    uint64_t next_event;
    bool events_lost;
    struct board_head start; // where the totals count from
};

// Sets the environment so that a Mono started in it loads our library, and counts from its first object.
void link_prepare_run(void);

// The link, with a fresh `head`, if our library is at work in the process. It only reads.
struct link *link_find(struct target *target);
// The same, and loads and wakes the library if need be.
struct link *link_open(struct target *target, struct error *err);

bool link_read(const struct link *link, uint64_t offset, void *buffer, size_t size);
// A new array of `count` items, of which the board has room for `capacity`; it lowers `count` to that. Zeros
// follow the last item, and stand for whatever cannot be read.
void *link_read_array(const struct link *link, uint64_t offset, size_t item_size, uint64_t *count,
                      uint64_t capacity);
// Sets one of the head's first words.
bool link_set(const struct link *link, size_t offset, uint32_t value, struct error *err);

// Has the library answer, and waits. The answer is in `link->head` then.
struct link *link_ask(struct target *target, struct board_request *request, struct error *err);

// A block of the board's strings.
struct board_text {
    char *bytes;
    uint64_t size;
};

struct board_text link_read_text(const struct link *link, uint64_t offset, uint64_t used);

static inline const char *board_text_at(const struct board_text *text, uint32_t offset)
{
    return offset && offset < text->size ? text->bytes + offset : NULL;
}
