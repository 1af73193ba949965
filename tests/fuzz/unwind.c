// A module's unwind data: .eh_frame_hdr with one entry, then .eh_frame, describing code at CODE_OFFSET.
#include "fuzz.h"

#include "agent/stacks/cfi.h"

#define HEADER_BYTES 20
#define CODE_OFFSET 256
#define CODE_BYTES 32

static struct cfi_tables tables;

static bool readable(uint64_t address)
{
    REQUIRE(address >= tables.start && address < tables.end);
    return true;
}

static bool finds_a_rule(void)
{
    bool found = false;
    for (uint64_t offset = 0; offset < CODE_BYTES; offset += 4) {
        struct cfi_rule rule = cfi_rule_at(&tables, tables.start + CODE_OFFSET + offset);
        REQUIRE(rule.kind != CFA_SP || rule.cfa_offset >= 8); // or the unwinder would not advance
        REQUIRE(rule.kind == CFA_UNKNOWN || rule.bp_offset <= BP_LOST);
        found |= rule.kind != CFA_UNKNOWN;
    }
    return found;
}

HARNESS(unwind)
{
    scoped_free uint8_t *module = input_copy(input);
    uint64_t start = (uint64_t)module;
    tables = (struct cfi_tables){.start = start,
                                 .end = start + input.size,
                                 .frames = start + HEADER_BYTES,
                                 .frames_size = input.size - HEADER_BYTES,
                                 .readable = readable};
    bool by_scan = finds_a_rule();
    tables.header = start;
    return finds_a_rule() && by_scan;
}
