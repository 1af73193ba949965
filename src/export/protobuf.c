#include "export/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

void protobuf_varint(protobuf *out, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        vec_push(out, (uint8_t)(value | 0x80));
    vec_push(out, (uint8_t)value);
}

void protobuf_number(protobuf *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    protobuf_varint(out, field << 3 | WIRE_VARINT);
    protobuf_varint(out, value);
}

void protobuf_bytes(protobuf *out, unsigned field, const void *bytes, size_t size)
{
    protobuf_varint(out, field << 3 | WIRE_BYTES);
    protobuf_varint(out, size);
    for (size_t i = 0; i < size; i++)
        vec_push(out, ((const uint8_t *)bytes)[i]);
}

void protobuf_nest(protobuf *out, unsigned field, protobuf *inner)
{
    protobuf_bytes(out, field, inner->items, inner->count);
    vec_deinit(inner);
}
