// A cfi_rule and what else we know of an address, in one word.
#pragma once

#include "agent/agent.h"
#include "agent/stacks/cfi.h"

#if CPU_HAS_LINK_REGISTER
// The return address and the frame pointer lie side by side, anywhere in the frame. Offsets are in words.
union rule {
    struct {
        uint64_t kind : 3, wrapper : 1, ours : 1, module : 12;
        int64_t cfa_words : 21, return_words : 21, bp_words : 5; // the last from the return address
    };
    uint64_t word;
};

#define RULE_BP_LOST 15

INLINE union rule rule_pack(struct cfi_rule from)
{
    union rule rule = {
        .kind = from.kind, .cfa_words = from.cfa_offset / 8, .return_words = from.return_offset / 8};
    int64_t apart = (from.bp_offset - from.return_offset) / 8;
    if (from.bp_offset != BP_KEPT)
        rule.bp_words = from.bp_offset < 0 && apart && apart > -RULE_BP_LOST && apart < RULE_BP_LOST
                            ? apart
                            : RULE_BP_LOST;
    return rule.cfa_words * 8 == from.cfa_offset && rule.return_words * 8 == from.return_offset
               ? rule
               : (union rule){.kind = CFA_UNKNOWN};
}

INLINE struct cfi_rule rule_unpack(union rule rule)
{
    return (struct cfi_rule){.kind = rule.kind,
                             .cfa_offset = rule.cfa_words * 8,
                             .return_offset = rule.return_words * 8,
                             .bp_offset = !rule.bp_words ? BP_KEPT
                                          : rule.bp_words == RULE_BP_LOST
                                              ? BP_LOST
                                              : (rule.return_words + rule.bp_words) * 8};
}
#else
union rule {
    struct {
        uint64_t kind : 3, wrapper : 1, ours : 1, module : 12;
        int64_t bp_offset : 16, cfa_offset : 31;
    };
    uint64_t word;
};

INLINE union rule rule_pack(struct cfi_rule from)
{
    return (union rule){.kind = from.kind, .bp_offset = from.bp_offset, .cfa_offset = from.cfa_offset};
}

INLINE struct cfi_rule rule_unpack(union rule rule)
{
    return (struct cfi_rule){rule.kind, rule.cfa_offset, rule.bp_offset, .return_offset = -8};
}
#endif
