#include "arch/references.h"

#include "arch/aarch64/values.h"

// An address that is taken only for the access that follows is not listed by itself.
void references_list(const uint8_t *code, struct range place, reference_list *references)
{
    struct values values = {0};
    unsigned taken = X_STACK; // the register into which the last instruction put an address
    for (uint64_t at = place.start; at + INSTRUCTION_BYTES <= place.end; at += INSTRUCTION_BYTES) {
        uint32_t i = instruction_at(code + (at - place.start));
        struct use use = values_step(&values, i, at);
        references->count -= use.kind >= USE_LOAD && RN(i) == taken;
        taken = use.kind == USE_ADDRESS ? RD(i) : X_STACK;
        bool loads_word = use.kind == USE_LOAD && use.bytes == sizeof(uint64_t) && !use.is_vector;
        if (IS_BL(i))
            vec_push(references, (struct reference){REFERENCE_CALL, branch_target(i, at)});
        for (size_t half = 0; use.kind && half <= use.is_pair; half++)
            vec_push(references, (struct reference){use.kind == USE_ADDRESS ? REFERENCE_ADDRESS
                                                    : loads_word            ? REFERENCE_WORD
                                                                            : REFERENCE_OTHER,
                                                    use.address + half * use.bytes});
    }
}
