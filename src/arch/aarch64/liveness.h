// Which registers a thread no longer needs. A jump that goes further than 128 MiB takes a register, so a stub
// can return a thread to such a place only through one of those.
#pragma once

#include "memory/memory.h"

// A bit for each register that, on every way from `pc`, is not read before it is overwritten. With
// `is_compiled`, the two scratch registers also count as overwritten by any call or return.
uint32_t dead_registers(const struct memory *memory, uint64_t pc, uint64_t link, bool is_compiled);
