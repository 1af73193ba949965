#include "inject/transfers/resume_plan.h"

#include "inject/transfers/resume_state.h"

#include <string.h>

// The program has just made the same call, but a filter can also look at its arguments and its address.
static bool filter_allows(const struct transfer *transfer, const struct transfer_rest *rest, uint64_t stub)
{
    if (transfer->blocked) // reading a filter takes a stop
        return true;
    SCOPED(seccomp_deinit) struct seccomp seccomp;
    seccomp_load(&seccomp, transfer->process, transfer->tid, true, ERROR_LOGGED);
    for (size_t i = 0; i < (rest->steps[0].full_count ? 2 : 1); i++) {
        struct syscall call = {.name = "", .number = transfer->call.number};
        memcpy(call.args, rest->steps[i].args, sizeof call.args);
        if (!seccomp_check_exact(&seccomp, &call, stub + SYSCALL_BYTES, ERROR_LOGGED))
            return false;
    }
    return true;
}

static void place_frame(struct resume_plan *plan, uint64_t stack_pointer)
{
    plan->size =
        round_up(offsetof(struct resume_frame, rest) + transfer_rest_bytes(plan->transfer.call.number),
                 CPU_STACK_ALIGN);
    plan->address = round_down(stack_pointer - RED_ZONE_BYTES - plan->size, CPU_STACK_ALIGN);
}

// `thread` has the registers of the program's own call.
static bool complete(struct resume_plan *plan, struct resume_room *room, const struct stopped_thread *thread)
{
    struct transfer *transfer = &plan->transfer;
    if (!transfer_find_rest(transfer, plan->address + offsetof(struct resume_frame, rest), &plan->frame.rest))
        return false;
    resume_room_look_up(room, transfer->process);
    if (!transfer->obstacle)
        transfer->obstacle = resume_room_obstacle(room, thread, transfer->blocked, plan->address);
    if (!transfer->obstacle && !filter_allows(transfer, &plan->frame.rest, room->stub))
        transfer->obstacle = "its seccomp filter forbids the second call";
    return true;
}

bool resume_plan_stopped(struct resume_plan *plan, struct resume_room *room, const struct memory *memory,
                         const struct stopped_thread *thread)
{
    struct stopped_thread own = *thread;
    *plan = (struct resume_plan){.transfer = {.process = own.process,
                                              .memory = memory,
                                              .tid = own.tid,
                                              .done = (uint64_t)registers_result(&own.regs)}};
    if (resume_frame_read(memory, &own.regs, &plan->frame)) { // cut once more
        plan->transfer.done += resume_stub_count(&own.regs);
        resume_frame_restore(&plan->frame, &own.regs);
    }
    plan->transfer.call = registers_syscall(&own.regs);
    resume_frame_save(&plan->frame, &own.regs);
    place_frame(plan, registers_sp(&own.regs));
    // If there is room, put the new frame below the one in use, which must stay intact until the registers
    // are switched.
    if (plan->address == registers_sp(&thread->regs)) {
        resume_room_look_up(room, own.process);
        if (!resume_room_obstacle(room, &own, false, plan->address - plan->size))
            plan->address -= plan->size;
    }
    return complete(plan, room, &own);
}

bool resume_plan_blocked(struct resume_plan *plan, struct resume_room *room, const struct memory *memory,
                         const struct process *process, pid_t tid, const struct blocked_call *call)
{
    struct stopped_thread thread = {
        .process = process, .tid = tid, .regs = registers_at(call->address, call->stack_pointer)};
    *plan = (struct resume_plan){
        .transfer = {
            .process = process, .memory = memory, .tid = tid, .call = call->syscall, .blocked = true}};
    if (resume_frame_read(memory, &thread.regs,
                          &plan->frame)) // already in the stub, which can be resumed again
        return false;
    place_frame(plan, call->stack_pointer);
    return complete(plan, room, &thread);
}
