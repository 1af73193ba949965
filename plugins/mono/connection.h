// The inspector's access to the shared state of one Mono process.
#pragma once

#include "inspection/target.h"
#include "mono/shared_state.h"
#include "runtime/objects.h"

struct connection {
    int fd; // the shared state's memfd under `run`, which outlives the process; else the process's memory
    uint64_t base; // the offset of the shared state in `fd`
    bool writable;
    struct shared_header head; // as last read

    uint64_t next_event;
    bool events_lost;
    struct shared_header start; // where the totals count from
};

// Sets the environment so that a Mono started in it loads our library, and counts from its first object.
void connection_prepare_run(const struct trace_options *options);

// The connection, with `head` read anew; NULL unless our library is active in the process. Only reads.
struct connection *connection_find(struct target *target);
// The same, and loads and wakes the library if need be.
struct connection *connection_open(struct target *target, struct error *err);

bool connection_read(const struct connection *connection, uint64_t offset, void *buffer, size_t size);
// `number` counts every event that was ever noted; the ring holds the latest.
bool connection_read_event(const struct connection *connection, uint64_t number, struct shared_event *event);
// A new array of `count` items, of which the shared state has room for `capacity`; it lowers `count` to that.
// Zeros follow the last item, and stand for whatever cannot be read.
void *connection_read_array(const struct connection *connection, uint64_t offset, size_t item_size,
                            uint64_t *count, uint64_t capacity);
// Writes one of the header's settings, at `offset`.
bool connection_set(const struct connection *connection, size_t offset, uint32_t value, struct error *err);

// What takes a stream of records while an answer is awaited.
struct stream_reader {
    bool (*read)(struct connection *connection, void *context); // false if nothing had come
    void *context;
};

// Sends `request` and waits for the answer, which is then in `connection->head`. `reader` may be NULL.
struct connection *connection_ask(struct target *target, struct shared_request *request,
                                  const struct stream_reader *reader, struct error *err);
// Waits until the library is idle, and fills `pointers` for the next request.
bool connection_put_pointers(struct target *target, const uint64_t *pointers, size_t count,
                             struct error *err);

// Switches the library off, unless the options say to keep it.
void connection_leave(struct target *target);

// A copy of one of the shared state's string tables.
struct shared_text {
    char *bytes;
    uint64_t size;
};

struct shared_text connection_read_text(const struct connection *connection, uint64_t offset, uint64_t used);

static inline const char *shared_text_at(const struct shared_text *text, uint32_t offset)
{
    return offset && offset < text->size ? text->bytes + offset : NULL;
}
