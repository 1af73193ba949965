// Reading and steering a running agent through its region. None of it stops the target, and all of it
// still works after the target has ended.
#pragma once

#include "trace/figures.h"
#include "trace/trace.h"

struct ledger *ledger_create(struct trace *trace);
void ledger_destroy(struct ledger *ledger);

// Brings `figures`, which are the same at every call, to one instant: now.
void ledger_read(struct ledger *ledger, struct figures *figures);
// Starts the figures over; blocks from before no longer count when they are freed.
void ledger_reset(struct ledger *ledger);

unsigned ledger_depth(const struct ledger *ledger);
void ledger_set_depth(struct ledger *ledger, unsigned depth);
uint64_t ledger_sampling(const struct ledger *ledger);
void ledger_set_sampling(struct ledger *ledger, uint64_t sample_bytes);

// The memory that the agent holds in the target.
uint64_t ledger_agent_bytes(const struct ledger *ledger);

struct live_block {
    uint64_t address, size;
    uint32_t site;
    uint32_t born; // by the agent's clock
    double age_ms;
    double weight; // how many blocks it stands for: 1 unless it was sampled
    bool pooled;   // a block of a --hook pool, inside some other block
    bool mapping;
    bool counted; // false if it is older than the last reset
};

// Calls `visit` for each block and mapping of a site that the last ledger_read() knew. In a running target
// they are not all of one instant. False if it was cancelled.
bool ledger_each_block(struct ledger *ledger, void (*visit)(void *context, const struct live_block *block),
                       void *context);
// The stack of any site that the last ledger_read() knew, also from before a reset; else NULL.
struct stack *ledger_stack(const struct ledger *ledger, uint32_t site);
