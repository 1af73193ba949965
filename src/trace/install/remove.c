#include "trace/install/remove.h"

#include "arch/saved_call.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/page.h"
#include "inject/backtrace.h"
#include "inject/handlers.h"
#include "inject/remote_memory.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "inject/transfers/resume.h"
#include "trace/image.h"
#include "trace/install/patching.h"
#include "trace/install/permits.h"
#include "trace/installed_agent.h"
#include "trace/thread_records.h"

#include <signal.h>
#include <string.h>

#define TIMEOUT_MS 500

struct removing {
    const struct remote_access *access;
    struct installed_agent installed_agent;
    uint64_t resume_stub; // or 0
    bool in_flight;       // why the last attempt failed
    uint64_t deadline_ms;
    bool examined_marks;
};

static bool is_ours(const void *agent_mappings, uint64_t address)
{
    return agent_mappings_at(agent_mappings, address) != NULL;
}

// Whether any word near the top of a stack points into our code. A dead one does too: we err on the safe
// side.
static bool may_return_to_us(const struct removing *removing, const struct stop *stop)
{
    vec_each (thread, &stop->threads) {
        uint64_t words[2048];
        size_t size =
            memory_read_some(&removing->access->memory, registers_sp(&thread->regs), words, sizeof words);
        for (size_t i = 0; i < size / sizeof *words; i++)
            if (cpu_return_address(words[i]) - removing->installed_agent.image_base < IMAGE_CONFIG)
                return true;
    }
    return false;
}

// A running thread may have loaded one of our function pointers, and not yet jumped.
static bool holds_our_pointer(const struct manifest *manifest, const struct stopped_thread *thread)
{
    scoped_vec word_vector values = {0};
    if (!manifest || registers_in_syscall(&thread->regs))
        return false;
    registers_list(&thread->regs, &values);
    for (uint32_t i = 0; i < manifest->patch_count; i++)
        vec_each (value, &values)
            if (!manifest->patches[i].steps && *value == manifest->patches[i].trampoline)
                return true;
    return false;
}

// For the agent's removal: see agent/hooks/limits.h.
static bool is_waiting(const struct removing *removing, const struct stopped_thread *thread)
{
    const struct installed_agent *installed = &removing->installed_agent;
    uint64_t code = installed->image_base + IMAGE_CODE, offset = registers_pc(&thread->regs) - code;
    struct agent_exports exports;
    return installed->settings.region && offset < IMAGE_CONFIG &&
           memory_read(&removing->access->memory, code, &exports, sizeof exports) &&
           offset >= exports.waiting && offset < exports.waiting_end;
}

static bool restart_waiting_calls(const struct removing *removing, struct stop *stop)
{
    const struct memory *memory = &removing->access->memory;
    struct saved_call call;
    struct hook hook;
    vec_each (thread, &stop->threads) {
        if (!is_waiting(removing, thread))
            continue;
        if (!memory_read(memory, saved_call_address(&thread->regs), &call, sizeof call) ||
            !memory_read(memory, call.hook, &hook, sizeof hook))
            return false;
        saved_call_restart(&thread->regs, &call, hook.function);
        if (!thread_set_registers(thread))
            return false;
    }
    return true;
}

static bool is_in_flight(const struct removing *removing, const struct stop *stop)
{
    const struct installed_agent *installed = &removing->installed_agent;
    vec_each (thread, &stop->threads)
        if (!is_waiting(removing, thread) &&
            (is_ours(&installed->agent_mappings, registers_pc(&thread->regs)) ||
             is_ours(&installed->agent_mappings, registers_sp(&thread->regs)) ||
             holds_our_pointer(installed->manifest, thread)))
            return true;
    // Threads with one thread pointer share one mark, so one can clear it while another is still inside.
    if (installed->settings.region &&
        (thread_records_any_busy(&removing->access->memory, installed->image_base) ||
         (stop_shares_thread_pointers(stop) && may_return_to_us(removing, stop))))
        return true;
    return handlers_return_to(removing->access->modules, stop, &installed->maps, is_ours,
                              &installed->agent_mappings);
}

struct marked_threads {
    const struct removing *removing;
    const struct stop *stop;
};

static bool has_return_to_agent(const struct removing *removing, uint64_t mark)
{
    uint64_t words[HOOK_FRAME_BYTES / 8];
    if (!memory_read(&removing->access->memory, mark - sizeof words, words, sizeof words))
        return maps_find(&removing->installed_agent.maps, mark - 1) != NULL;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (cpu_return_address(words[i]) - removing->installed_agent.image_base < IMAGE_CONFIG)
            return true;
    return false;
}

static bool is_outside_agent(const struct removing *removing, const struct stopped_thread *thread)
{
    struct unwinder *unwinder = unwinder_create(removing->access->modules);
    struct backtrace trace;
    backtrace_take(unwinder, thread, &trace);
    unwinder_destroy(unwinder);
    return trace.complete && !trace.in_agent;
}

// Whether the thread has left its hook by longjmp, or has ended there. A mark on any stack but the thread's
// own may be that of a coroutine which is yet to go on.
static bool is_abandoned(const void *context, const struct thread *record)
{
    const struct marked_threads *marked = context;
    const struct maps *maps = &marked->removing->installed_agent.maps;
    const struct mapping *stack = maps_find(maps, record->busy - 1);
    bool is_own = stack && (strcmp(stack->path, "[stack]") == 0 || stack == maps_find(maps, record->pointer));
    bool may_return = has_return_to_agent(marked->removing, record->busy);
    vec_each (thread, &marked->stop->threads)
        if (registers_thread_pointer(&thread->regs) == record->pointer)
            return (!may_return || (is_own && stack == maps_find(maps, registers_sp(&thread->regs)))) &&
                   is_outside_agent(marked->removing, thread);
    return !may_return || is_own;
}

// Done once, when waiting has not helped, since unwinding makes the stop longer.
static void clear_abandoned_marks(struct removing *removing, const struct stop *stop)
{
    const struct installed_agent *installed = &removing->installed_agent;
    if (removing->examined_marks || clock_now_ms() < removing->deadline_ms || !installed->settings.region ||
        stop_shares_thread_pointers(stop))
        return;
    removing->examined_marks = true;
    if (thread_records_unmark(&removing->access->memory, installed->image_base, is_abandoned,
                              &(struct marked_threads){.removing = removing, .stop = stop}))
        removing->deadline_ms = clock_now_ms() + TIMEOUT_MS;
}

static bool switch_off(const struct removing *removing, const struct stop *stop)
{
    const struct installed_agent *installed = &removing->installed_agent;
    const struct memory *memory = &removing->access->memory;
    if (installed->settings.region) {
        memory_write(memory, CONFIG_AT(installed->image_base, settings.family), &(uint64_t){0},
                     sizeof(uint64_t));
        memory_write(memory, STATE_AT(installed->image_base, counting), &(uint32_t){0}, sizeof(uint32_t));
        log_line("not counting");
    }
    return !installed->image_base ||
           patching_undo(removing->access, stop, &installed->maps, installed->manifest);
}

// The image goes last: its manifest is what lets another inspector finish the job.
static bool unmap_all(const struct removing *removing, struct stop *stop, struct error *err)
{
    struct syscall calls[] = {SYSCALL(munmap, 0, page_bytes()), SYSCALL(rt_sigprocmask, SIG_SETMASK, 0, 0, 8),
                              SYSCALL(close, 1000)};
    struct syscall_plan plan = {.calls = {.items = calls, .count = COUNT_OF(calls)}};
    scoped_remote struct remote remote = {0};
    if (!remote_begin(&remote, removing->access, stop, permits_volunteer(stop), &plan, err) ||
        !remote_close_strays(&remote, err))
        return false;
    for (int images = 0; images <= 1; images++)
        vec_each (ours, &removing->installed_agent.agent_mappings)
            if ((ours->kind == MAPPING_IMAGE) == images &&
                !remote_unmap(&remote, ours->start, ours->end - ours->start, err))
                return false;
    return true;
}

static bool is_in_stub(const void *stub, uint64_t address)
{
    return address - *(const uint64_t *)stub < RESUME_BYTES;
}

static void erase_idle_resume_stub(const struct removing *removing, const struct stop *stop)
{
    const struct remote_access *access = removing->access;
    uint64_t stub = removing->resume_stub;
    vec_each (thread, &stop->threads)
        if (is_in_stub(&stub, registers_pc(&thread->regs)))
            return;
    if (stub &&
        !handlers_return_to(access->modules, stop, &removing->installed_agent.maps, is_in_stub, &stub))
        resume_erase_stub(stop->threads.items, access->modules, &access->memory, stub);
}

static bool attempt(void *context, struct error *err)
{
    struct removing *removing = context;
    scoped_stop struct stop stop = {0};
    removing->in_flight = false;
    if (!stop_all(&stop, removing->access->process, err))
        return false;
    erase_idle_resume_stub(removing, &stop);
    clear_abandoned_marks(removing, &stop);
    removing->in_flight = !switch_off(removing, &stop) || is_in_flight(removing, &stop) ||
                          !restart_waiting_calls(removing, &stop);
    if (removing->in_flight)
        return error_again(err, "a thread is still inside a hook");
    removing->in_flight = true; // whatever keeps us from unmapping, the agent is idle now
    return unmap_all(removing, &stop, err);
}

// Threads leave the hooks by themselves; waiting here spares them being stopped again and again.
static void await_idle(const struct removing *removing)
{
    do
        clock_sleep_us(1000);
    while (removing->installed_agent.settings.region &&
           thread_records_any_busy(&removing->access->memory, removing->installed_agent.image_base) &&
           clock_now_ms() < removing->deadline_ms);
}

bool trace_remove(const struct remote_access *access, enum removal *removal, struct error *err)
{
    struct removing removing = {.access = access, .resume_stub = resume_find_stub(access->modules)};
    bool ok = installed_agent_read(&removing.installed_agent, access->process, &access->memory, err);
    *removal = REMOVAL_NOTHING;
    if (ok && (removing.installed_agent.agent_mappings.count || removing.resume_stub ||
               remote_has_strays(access->process))) {
        removing.deadline_ms = clock_now_ms() + TIMEOUT_MS;
        while (!(ok = tracer_run(attempt, &removing, err)) && err->kind == ERROR_AGAIN &&
               clock_now_ms() < removing.deadline_ms)
            await_idle(&removing);
        *removal = ok ? REMOVAL_DONE : REMOVAL_INERT;
        ok |= removing.in_flight;
    }
    installed_agent_deinit(&removing.installed_agent);
    return ok;
}
