// Reading and steering a running agent through its region. None of it stops the target, and all of it
// still works after the target has ended.
#pragma once

#include "trace/counters/stats.h"
#include "trace/trace.h"

struct counter_reader *counter_reader_create(struct trace *trace);
void counter_reader_destroy(struct counter_reader *reader);

// Updates `stats` to one instant of all threads. Pass the same `stats` at every call.
void counter_reader_read(struct counter_reader *reader, struct stats *stats);
// Starts the figures over; blocks from before no longer count when they are freed.
void counter_reader_reset(struct counter_reader *reader);

unsigned counter_reader_depth(const struct counter_reader *reader);
// The rows follow at the next counter_reader_read().
void counter_reader_set_depth(struct counter_reader *reader, unsigned depth);
void counter_reader_set_sampling(struct counter_reader *reader, struct sampling sampling);

// The memory that the agent holds in the target.
uint64_t counter_reader_agent_bytes(const struct counter_reader *reader);

struct live_block {
    uint64_t address, size;
    uint32_t site; // its row in `stats.sites`
    uint32_t part; // its site in stats_parts()
    uint32_t born; // by the agent's clock
    double age_ms;
    double weight; // how many blocks it stands for: 1 unless it was sampled
    bool pooled;   // a block of a --hook pool, inside some other block
    bool mapping;
    bool counted; // false if it is older than the last reset
};

// Calls `visit` for each block and mapping of a site that the last counter_reader_read() knew. In a running
// target they are not all of one instant. False if it was cancelled.
bool counter_reader_each_block(struct counter_reader *reader,
                               void (*visit)(void *context, const struct live_block *block), void *context);
// The stack of any site that the last counter_reader_read() knew, also from before a reset; else NULL.
struct stack *counter_reader_stack(const struct counter_reader *reader, uint32_t site);
