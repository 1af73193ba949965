// Writing protocol buffers: the two wire types that pprof needs.
#pragma once

#include "base/vec.h"

typedef VEC(uint8_t) protobuf;

// A bare number, as in a packed field.
void protobuf_varint(protobuf *out, uint64_t value);
// Leaves out a zero, which is what a reader assumes.
void protobuf_number(protobuf *out, unsigned field, uint64_t value);
void protobuf_bytes(protobuf *out, unsigned field, const void *bytes, size_t size);
// Moves a message, or the numbers of a packed field, into `out`, and leaves `inner` empty.
void protobuf_nest(protobuf *out, unsigned field, protobuf *inner);
