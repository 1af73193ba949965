// The names of symbols. Tables of IDs are keyed by serial numbers; other tables and code hold whole IDs.
#pragma once

#include "ruby/objects/reader.h"

#define NAME_MAX_BYTES 200

// An ID has four bits for its kind, unless it is an operator's.
static inline uint64_t ruby_serial(uint64_t id)
{
    return id < 256 ? id : id >> 4;
}

// These give a new string, or NULL for a symbol of the VM's that has no name.
char *ruby_serial_name(struct ruby_reader *reader, uint64_t serial);
// NULL also if `value` is no Symbol.
char *ruby_symbol_name(struct ruby_reader *reader, uint64_t value);
