#include "arch/aarch64/liveness.h"

#include "arch/aarch64/instructions.h"

#define STEPS_MAX 400
#define FORKS_MAX 16
#define GENERAL 0x7fffffffU
#define SCRATCH (1U << X_SCRATCH | 1U << X_SECOND_SCRATCH)
#define SYSCALL_ARGUMENTS 0x13fU

struct way {
    uint64_t pc, link; // the latter is 0 once it may have changed
    uint32_t undecided, dead;
};

static bool only_writes_destination(uint32_t i)
{
    bool computes = (i & 0x1f800000) == 0x11000000 || (i & 0x1f800000) == 0x12000000 || // with an immediate
                    (i & 0x1f000000) == 0x0a000000 || (i & 0x1f000000) == 0x0b000000;   // with a register
    return computes || IS_MOVZ(i) || IS_ADR(i) || IS_ADRP(i) || (i & 0x3fc00000) == 0x39400000; // ldr
}

// `ldp x29, x30, [sp, #-8]` or `ldur x29, [sp, #-8]`, in an epilogue of Go's. After one of its system calls
// often no other register is overwritten. Other reloads of x29 do not count: C's unwind rules may need it.
static bool reloads_go_frame_pointer(uint32_t i)
{
    return i == 0xa97ffbfd || i == 0xf85f83fd;
}

// Errs towards more: any field that could name a register is taken to, and to start a pair.
static uint32_t registers_read(uint32_t i)
{
    if (i == SVC)
        return SYSCALL_ARGUMENTS;
    if (reloads_go_frame_pointer(i))
        return 1U << X_LINK;
    if (IS_HINT(i))
        return i == NOP || IS_BTI(i) ? 0 : (field(i, 8, 1) && !field(i, 9, 1) ? SCRATCH : 0) | 1U << X_LINK;
    if (IS_MOVZ(i) || IS_ADR(i) || IS_ADRP(i) || IS_B(i) || IS_BL(i) || IS_B_COND(i))
        return 0;
    if (IS_CBZ(i) || IS_TBZ(i))
        return 1U << RD(i);
    if (IS_INDIRECT(i))
        return 1U << RN(i) | (field(i, 11, 1) ? 1U << RD(i) | 1U << X_LINK : 0);
    if (only_writes_destination(i))
        return 1U << RN(i) | ((i & 0x1e000000) == 0x0a000000 ? 1U << field(i, 16, 5) : 0);
    bool compares_pairs = (i & 0xbfa07c00) == 0x08207c00;
    uint32_t span = compares_pairs ? 3 : 1;
    return span << RD(i) | 1U << RN(i) | 1U << field(i, 10, 5) | span << field(i, 16, 5);
}

static void overwrite(struct way *way, uint32_t registers)
{
    way->dead |= way->undecided & registers;
    way->undecided &= ~registers;
}

// False at the end of the way.
static bool step(struct way *way, uint32_t i, bool is_compiled)
{
    bool calls = IS_BL(i) || IS_BLR(i);
    uint32_t read = registers_read(i);
    uint32_t written = only_writes_destination(i) || reloads_go_frame_pointer(i) ? 1U << RD(i) : 0;
    way->undecided &= ~read;
    overwrite(way,
              written | (calls ? 1U << X_LINK : 0) | (is_compiled && (calls || IS_RET(i)) ? SCRATCH : 0));
    if (i == RET(X_LINK) && way->link) {
        way->pc = way->link;
        way->link = 0;
        return true;
    }
    if ((read | written) >> X_LINK & 1)
        way->link = 0;
    way->pc = IS_B(i) ? branch_target(i, way->pc) : way->pc + INSTRUCTION_BYTES;
    return !calls && !IS_INDIRECT(i) && !IS_TRAP(i);
}

// A way that joins one that has been followed for the same registers adds nothing.
static bool joins(const struct way *way, const struct way *passed, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (passed[i].pc == way->pc && passed[i].link == way->link &&
            !(way->undecided & ~passed[i].undecided))
            return true;
    return false;
}

uint32_t dead_registers(const struct memory *memory, uint64_t pc, uint64_t link, bool is_compiled)
{
    struct way ways[FORKS_MAX] = {{.pc = pc, .link = link, .undecided = GENERAL}}, passed[STEPS_MAX];
    uint32_t dead = GENERAL, instruction;
    for (size_t count = 1, steps = 0; count;) {
        struct way way = ways[--count];
        while (way.undecided & dead && steps < STEPS_MAX && count < FORKS_MAX &&
               memory_read(memory, way.pc, &instruction, sizeof instruction)) {
            if (joins(&way, passed, steps)) {
                overwrite(&way, GENERAL);
                break;
            }
            passed[steps++] = way;
            uint64_t target = IS_CONDITIONAL(instruction) ? branch_target(instruction, way.pc) : 0;
            if (!step(&way, instruction, is_compiled))
                break;
            if (target)
                ways[count++] = (struct way){target, way.link, way.undecided, way.dead};
        }
        dead &= way.dead;
    }
    return dead;
}
