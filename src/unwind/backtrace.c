#include "unwind/backtrace.h"

#include "base/map.h"
#include "inject/transfers/resume_state.h"

#include <libunwind-ptrace.h>

struct backtracer {
    const struct modules *modules;
    unw_addr_space_t space;
    // By module. libunwind's context remembers one file, and reads all the mappings to find another.
    struct map contexts;
    struct stopped_thread thread; // with the program's own registers
};

// libunwind hands an accessor whichever of its own contexts it is working with.
static __thread struct backtracer *current;

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need_unwind_info,
                          __attribute__((unused)) void *argument)
{
    const struct module *module = modules_at(current->modules, ip);
    void *context = module ? map_get(&current->contexts, module->start) : NULL;
    if (module && !context && (context = _UPT_create(current->thread.tid)))
        map_put(&current->contexts, module->start, context);
    return context ? _UPT_find_proc_info(space, ip, info, need_unwind_info, context) : -UNW_ENOINFO;
}

static int access_memory(__attribute__((unused)) unw_addr_space_t space, unw_word_t address,
                         unw_word_t *value, int write, __attribute__((unused)) void *argument)
{
    return !write && memory_read(&current->modules->memory, address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

static int access_register(__attribute__((unused)) unw_addr_space_t space, unw_regnum_t number,
                           unw_word_t *value, int write, __attribute__((unused)) void *argument)
{
    const struct user_regs_struct *regs = &current->thread.regs;
    const uint64_t by_dwarf_number[] = {regs->rax, regs->rdx, regs->rcx, regs->rbx, regs->rsi, regs->rdi,
                                        regs->rbp, regs->rsp, regs->r8,  regs->r9,  regs->r10, regs->r11,
                                        regs->r12, regs->r13, regs->r14, regs->r15, regs->rip};
    if (write || (size_t)number >= COUNT_OF(by_dwarf_number))
        return -UNW_EBADREG;
    *value = by_dwarf_number[number];
    return 0;
}

struct backtracer *backtracer_create(const struct modules *modules)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_proc_info;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    struct backtracer *backtracer = xcalloc(1, sizeof *backtracer);
    backtracer->modules = modules;
    backtracer->space = unw_create_addr_space(&accessors, 0);
    if (backtracer->space)
        unw_set_caching_policy(backtracer->space, UNW_CACHE_GLOBAL);
    return backtracer;
}

void backtracer_destroy(struct backtracer *backtracer)
{
    map_each (entry, &backtracer->contexts)
        _UPT_destroy(entry->value);
    map_deinit(&backtracer->contexts);
    if (backtracer->space)
        unw_destroy_addr_space(backtracer->space);
    free(backtracer);
}

void backtrace_take(struct backtracer *backtracer, const struct stopped_thread *thread,
                    struct backtrace *trace)
{
    current = backtracer;
    backtracer->thread = *thread;
    backtracer->thread.regs = resume_program_registers(&backtracer->modules->memory, thread);
    *trace = (struct backtrace){.addresses = {backtracer->thread.regs.rip + 1}, .count = 1};
    if (thread_is_kernel_worker(thread))
        trace->count = 0;
    void *context = backtracer->space && trace->count ? _UPT_create(thread->tid) : NULL;
    if (!context)
        return;
    unw_cursor_t cursor;
    int more = unw_init_remote(&cursor, backtracer->space, context) == 0 ? 1 : -1;
    while (more > 0 && trace->count < BACKTRACE_MAX) {
        // Without unwind data libunwind would guess from rbp, and a guess may be a wrong frame.
        unw_proc_info_t info;
        if (unw_get_proc_info(&cursor, &info) != 0 || info.end_ip - info.start_ip <= 1)
            break;
        trace->has_cleanups |= info.lsda != 0;
        more = unw_step(&cursor);
        unw_word_t ip = 0;
        if (more <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &ip) != 0)
            break;
        bool interrupted = unw_is_signal_frame(&cursor) > 0;
        trace->in_signal_handler |= interrupted;
        trace->addresses[trace->count++] = ip + interrupted;
    }
    trace->complete = more == 0;
    _UPT_destroy(context);
}
