// The memory that the agent may take, and how it goes on counting when that runs short.
#pragma once

#include "agent/agent.h"

// What is given up first.
enum need {
    NEED_SPEED,   // a thread buffer or a shadow: refused as soon as memory is short
    NEED_STACK,   // a new site: refused when three quarters of the reserve are gone
    NEED_SAMPLES, // the sampled part of a site: when seven eighths are
    NEED_COUNTING // without it an allocation is dropped
};

// Charges `bytes` to the region. When memory is short, this raises the sampling interval.
bool budget_charge(uint64_t bytes, enum need need);
// The same, for `count` entries of an array in the region. `used` counts those handed out from `first` on.
// Gives the index, or UINT32_MAX.
uint32_t region_claim(uint32_t *used, uint32_t first, uint32_t count, uint32_t capacity, uint64_t bytes,
                      enum need need);
// Once less than `room` is left for new stacks, samples ever more thinly, so that what is left goes to the
// sites that allocate much, however late they come.
void budget_spare_stacks(uint64_t left, uint64_t room);
// Draws what a new child's region starts with. False if there is not enough.
bool budget_admit_child(void);
void budget_note(enum shortage shortage);
// Notes an allocation that could not be recorded.
void region_drop(void);
