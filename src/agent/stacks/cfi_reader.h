// A bounded cursor over DWARF data. After the first bad read it gives zeros and says `failed`.
#pragma once

#include "agent/stacks/cfi_tables.h"

struct reader {
    const struct cfi_tables *tables;
    uint64_t at, end;
    uint64_t page; // the last one found readable
    bool failed;
};

enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_BASE = 0x70,
    ENCODING_PC_RELATIVE = 0x10,
    ENCODING_TABLE = 0x3b, // signed 4 bytes, from the start of .eh_frame_hdr
};

static inline struct reader reader_at(const struct cfi_tables *tables, uint64_t at)
{
    return (struct reader){.tables = tables, .at = at, .end = tables->end, .failed = at < tables->start};
}

static inline uint8_t read_byte(struct reader *in)
{
    if (in->at >= in->end || (in->at >> 12 != in->page && !in->failed && !in->tables->readable(in->at)))
        in->failed = true;
    if (in->failed)
        return 0;
    in->page = in->at >> 12;
    return *(const uint8_t *)in->at++;
}

static inline uint64_t read_fixed(struct reader *in, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)read_byte(in) << (8 * i);
    return value;
}

static inline uint64_t read_leb(struct reader *in, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 57 ? value | ~0ULL << (shift + 7) : value;
    }
    in->failed = true;
    return 0;
}

static inline uint64_t read_encoded(struct reader *in, uint8_t encoding)
{
    uint64_t base = (encoding & ENCODING_BASE) == ENCODING_PC_RELATIVE ? in->at : 0;
    switch (encoding & ENCODING_FORMAT) {
    case 0x0:
    case 0x4:
    case 0xc:
        return base + read_fixed(in, 8);
    case 0x1:
        return base + read_leb(in, false);
    case 0x2:
        return base + read_fixed(in, 2);
    case 0x3:
        return base + read_fixed(in, 4);
    case 0x9:
        return base + read_leb(in, true);
    case 0xa:
        return base + (uint64_t)(int16_t)read_fixed(in, 2);
    case 0xb:
        return base + (uint64_t)(int32_t)read_fixed(in, 4);
    default:
        in->failed = true;
        return 0;
    }
}

// Splits the next `size` bytes off as a reader of their own.
static inline struct reader read_block(struct reader *in, uint64_t size)
{
    if (in->at > in->end || size > in->end - in->at)
        in->failed = true;
    struct reader block = *in;
    if (!in->failed)
        block.end = in->at += size;
    return block;
}
