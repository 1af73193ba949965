#include "inject/transfers/resume_plan.h"

#include "inject/transfers/resume_state.h"

#include <string.h>

// The program has just made the same call, but a filter can also look at its arguments and its address.
// Another call needs more: a filter that we can read or try.
static bool filter_allows(const struct transfer *transfer, const struct transfer_rest *rest, uint64_t stub)
{
    if (transfer->blocked) // reading a filter takes a stop
        return true;
    SCOPED(seccomp_deinit) struct seccomp seccomp;
    seccomp_load(&seccomp, transfer->process, transfer->tid, true, ERROR_LOGGED);
    for (const struct transfer_step *step = rest->steps;; step++) {
        struct syscall call = {.name = "", .number = (long)step->number}, harmless = call;
        memcpy(call.args, step->args, sizeof call.args);
        harmless.args[0] = UINT64_MAX, harmless.args[1] = 1; // a bad descriptor, or a bad address of one
        struct syscall_plan trial = {.calls = {.items = &harmless, .count = 1}};
        if (call.number != transfer->call.number && seccomp.knowledge != SECCOMP_READ &&
            (seccomp.knowledge == SECCOMP_WAIVED || !seccomp_check(&seccomp, &trial, stub, ERROR_LOGGED)))
            return false;
        if (!seccomp_check_exact(&seccomp, &call, stub + SYSCALL_BYTES, ERROR_LOGGED))
            return false;
        if (!step->full_count)
            return true;
    }
}

static void place_frame(struct resume_plan *plan, uint64_t stack_pointer)
{
    plan->size =
        round_up(offsetof(struct resume_frame, rest) + transfer_rest_bytes(plan->transfer.call.number),
                 CPU_STACK_ALIGN);
    plan->address = round_down(stack_pointer - RED_ZONE_BYTES - plan->size, CPU_STACK_ALIGN);
}

static bool find_rest(struct resume_plan *plan)
{
    return transfer_find_rest(&plan->transfer, plan->address + offsetof(struct resume_frame, rest),
                              &plan->frame.rest);
}

static bool suit_filter(struct resume_plan *plan, uint64_t stub)
{
    if (filter_allows(&plan->transfer, &plan->frame.rest, stub))
        return true;
    plan->transfer.same_call_only = true;
    return find_rest(plan) && filter_allows(&plan->transfer, &plan->frame.rest, stub);
}

static bool was_asleep(const struct resume_room *room, pid_t tid)
{
    vec_each (sleeper, &room->asleep)
        if (*sleeper == tid)
            return true;
    return false;
}

// `thread` has the registers of the program's own call. `in_use` is the frame that it has already, or 0.
static bool complete(struct resume_plan *plan, struct resume_room *room, const struct stopped_thread *thread,
                     uint64_t in_use)
{
    struct transfer *transfer = &plan->transfer;
    if (!find_rest(plan))
        return false;
    resume_room_look_up(room, transfer->process);
    transfer->obstacle = transfer->obstacle ?: resume_room_obstacle(room, thread, transfer->blocked);
    if (transfer->obstacle)
        return true;
    uint64_t planned = plan->address;
    // If there is room, keep the frame in use intact until the registers are switched.
    if (in_use == planned && resume_room_on_stack(room, thread, false, planned - plan->size))
        plan->address -= plan->size;
    plan->on_stack = resume_room_on_stack(room, thread, transfer->blocked, plan->address);
    if (!plan->on_stack)
        plan->address = in_use ?: resume_room_spare_frame(room, thread, transfer->blocked);
    if (plan->address != planned && !find_rest(plan))
        return false;
    if (!plan->address)
        transfer->obstacle = "its stack has no room for us, and the spare room is taken";
    else if (!suit_filter(plan, room->stub))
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
                                              .was_asleep = was_asleep(room, own.tid),
                                              .done = (uint64_t)registers_result(&own.regs)}};
    uint64_t in_use = resume_frame_read(memory, &own.regs, &plan->frame);
    if (in_use) { // cut once more
        plan->transfer.done += resume_stub_count(&own.regs);
        resume_frame_restore(&plan->frame, &own.regs);
    }
    plan->transfer.call = registers_syscall(&own.regs);
    resume_frame_save(&plan->frame, &own.regs);
    place_frame(plan, registers_sp(&own.regs));
    return complete(plan, room, &own, in_use);
}

bool resume_plan_blocked(struct resume_plan *plan, struct resume_room *room, const struct memory *memory,
                         const struct process *process, pid_t tid, const struct blocked_call *call)
{
    struct stopped_thread thread = {
        .process = process, .tid = tid, .regs = registers_at(call->address, call->stack_pointer)};
    *plan = (struct resume_plan){
        .transfer = {
            .process = process, .memory = memory, .tid = tid, .call = call->syscall, .blocked = true}};
    if (!was_asleep(room, tid))
        vec_push(&room->asleep, tid);
    if (resume_stub_is_at(memory, call->address)) // where it can be resumed again
        return false;
    place_frame(plan, call->stack_pointer);
    return complete(plan, room, &thread, 0);
}
