// A runtime's heap in a recording: its totals, events, types, backtraces and holders. Only what the
// inspection already knows is written; nothing here asks the process.
#pragma once

#include "analysis/latest_objects.h"
#include "store/changes.h"
#include "store/names.h"

// What has been written, or read, of one process so far. Zero-initialise before use.
struct heap_state {
    bool polled, depth_was_raised;
    struct heap_totals totals;
    uint64_t events, types_generation, backtraces_generation, holders_generation;
    uint64_t next_backtraces_ms;
    struct change_writer type_writer, backtrace_writer;
    row_list types, backtraces; // as read
};

void heap_state_deinit(struct heap_state *state);

struct heap_writing {
    struct sql *sql;
    struct name_writer *names;
    int64_t moment, process;
    bool last;
};

// Writes what is new since `state`.
void heaps_write(const struct heap_writing *writing, struct heap_state *state,
                 const struct object_stats *latest);

struct heap_reading {
    const struct names *names;
    struct heap_state *state;
    struct object_stats *latest;
};

// Each takes in a row of its table: id, moment, process, and then these columns. False if it makes no sense.
#define HEAP_SAMPLE_COLUMNS \
    "heap_bytes, used_bytes, allocated_bytes, allocated_objects, collections, resizes, bt, sample_bytes"
bool heaps_read_sample(const struct heap_reading *reading, sqlite3_stmt *row);
#define HEAP_EVENT_COLUMNS                                                                           \
    "event, time_ms, detail, before_bytes, after_bytes, before_objects, after_objects, heap_bytes, " \
    "live_bytes, pause_us"
bool heaps_read_event(const struct heap_reading *reading, sqlite3_stmt *row);
#define CENSUS_COLUMNS "part, time_ms, estimated, incomplete, notes, changes"
bool heaps_read_census(const struct heap_reading *reading, sqlite3_stmt *row);

// Backtraces are slow to build, so their rows wait for this.
bool heaps_settle(const struct heap_reading *reading);
// Goes back to before the first row.
void heaps_rewind(const struct heap_reading *reading);
