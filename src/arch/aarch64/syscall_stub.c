#include "arch/syscall_stub.h"

#include "arch/aarch64/instructions.h"
#include "arch/aarch64/liveness.h"

#include <signal.h>

#define COPY_CALL 12
#define CLOSE_CALL 8
#define TO_HOME(from) (STUB_HOME - STUB_SCRATCH - (from))
#define SCALABLE_REACH KIB
#define CALLERS_MAX 32

static const uint8_t mark[STUB_SCRATCH] = {'m', 'i', 0, 0}; // an undefined instruction

const size_t clone_code_copy_call = COPY_CALL;
const size_t open_code_close_call = CLOSE_CALL;

bool syscall_stub_is_in(const uint8_t bytes[STUB_BYTES])
{
    return memcmp(bytes, mark, sizeof mark) == 0;
}

// The value goes at the end of the stub.
static void emit_load_literal(struct code *code, unsigned reg, uint64_t value)
{
    code->capacity -= sizeof value;
    memcpy(code->bytes + code->capacity, &value, sizeof value);
    emit(code, 0x58000000U | (uint32_t)(code->capacity - code->size) / 4 << 5 | reg);
}

static bool emit_way_home(struct code *code, const struct memory *memory, const struct user_regs_struct *home)
{
    if (code_reaches(code_here(code), home->pc)) {
        emit(code, B(home->pc - code_here(code)));
        return true;
    }
    uint32_t dead = home->pc == home->regs[X_LINK]
                        ? 1U << X_LINK
                        : dead_registers(memory, home->pc, home->regs[X_LINK], false);
    if (!dead)
        return false;
    emit_load_literal(code, (unsigned)__builtin_ctz(dead), home->pc);
    emit(code, RET((unsigned)__builtin_ctz(dead)));
    return true;
}

bool syscall_stub_build(uint8_t bytes[STUB_BYTES], uint64_t address, const struct memory *memory,
                        const struct registers *home, uint64_t signal_mask)
{
    static const unsigned used[] = {0, 1, 2, 3, 4, 5, X_CALL_NUMBER};
    memcpy(memset(bytes, 0, STUB_BYTES), mark, sizeof mark);
    memcpy(bytes + STUB_MASK, &signal_mask, sizeof signal_mask);
    struct code code = {.bytes = bytes, .size = STUB_CODE, .capacity = STUB_BYTES, .address = address};
    emit(&code, SVC); // the call that we ask for; a tracer takes the thread back after it
    emit(&code, MOVZ(X_CALL_NUMBER, SYS_rt_sigprocmask));
    emit(&code, MOVZ(0, SIG_SETMASK));
    emit_load_literal(&code, 1, address + STUB_MASK);
    emit(&code, MOVZ(2, 0));
    emit(&code, MOVZ(3, sizeof signal_mask));
    emit(&code, SVC);
    for (size_t i = 0; i < COUNT_OF(used); i++)
        emit_load_literal(&code, used[i], home->cpu.regs[used[i]]);
    return emit_way_home(&code, memory, &home->cpu) && code.size <= code.capacity;
}

static bool is_near_scalable_code(const struct memory *memory, uint64_t pc)
{
    for (uint64_t start = round_down(pc, SCALABLE_REACH) - SCALABLE_REACH; start <= pc + SCALABLE_REACH;
         start += SCALABLE_REACH) {
        uint32_t code[SCALABLE_REACH / INSTRUCTION_BYTES];
        size_t count = memory_read_some(memory, start, code, sizeof code) / sizeof *code;
        for (size_t i = 0; i < count; i++)
            if (IS_SCALABLE(code[i]))
                return true;
    }
    return false;
}

// A compiler keeps a value in a scalable register across a call only if it has compiled all that the call
// runs, and so only within one module.
bool syscall_stub_may_destroy_state(const struct memory *memory, const struct registers *regs,
                                    struct range module)
{
    struct {
        uint64_t next, link;
    } frame = {regs->cpu.regs[X_FRAME], regs->cpu.regs[X_LINK]};
    if (regs->is_streaming || is_near_scalable_code(memory, regs->cpu.pc))
        return true;
    for (size_t i = 0; i < CALLERS_MAX; i++) {
        uint64_t caller = cpu_return_address(frame.link);
        bool is_inside = range_holds(module, caller);
        if (is_inside && is_near_scalable_code(memory, caller))
            return true;
        if ((i && !is_inside) || !memory_read(memory, frame.next, &frame, sizeof frame))
            break;
    }
    return false;
}

void syscall_stub_build_clone(uint8_t scratch[STUB_SCRATCH_BYTES], uint8_t status)
{
    const uint32_t code[STUB_SCRATCH_BYTES / INSTRUCTION_BYTES] = {
        SVC, CBNZ(0, TO_HOME(4)), B(8), SVC, MOVZ(X_CALL_NUMBER, SYS_exit), MOVZ(0, status), SVC};
    memcpy(scratch, code, sizeof code);
}

// The result is the argument: an error number is no descriptor.
void syscall_stub_build_open(uint8_t scratch[STUB_SCRATCH_BYTES])
{
    const uint32_t code[STUB_SCRATCH_BYTES / INSTRUCTION_BYTES] = {SVC, MOVZ(X_CALL_NUMBER, SYS_close), SVC,
                                                                   B(TO_HOME(12))};
    memcpy(scratch, code, sizeof code);
}
