#include "inject/backtrace.h"

#include <libunwind-ptrace.h>

struct backtracer {
    unw_addr_space_t space;
};

struct backtracer *backtracer_create(void)
{
    struct backtracer *backtracer = xcalloc(1, sizeof *backtracer);
    backtracer->space = unw_create_addr_space(&_UPT_accessors, 0);
    if (backtracer->space)
        unw_set_caching_policy(backtracer->space, UNW_CACHE_GLOBAL);
    return backtracer;
}

void backtracer_destroy(struct backtracer *backtracer)
{
    if (backtracer->space)
        unw_destroy_addr_space(backtracer->space);
    free(backtracer);
}

void backtrace_take(struct backtracer *backtracer, const struct stopped_thread *thread,
                    struct backtrace *trace)
{
    *trace = (struct backtrace){.addresses = {thread->regs.rip + 1}, .count = 1};
    void *context = backtracer->space ? _UPT_create(thread->tid) : NULL;
    if (!context)
        return;
    unw_cursor_t cursor;
    int more = unw_init_remote(&cursor, backtracer->space, context) == 0 ? 1 : -1;
    while (more > 0 && trace->count < BACKTRACE_MAX) {
        // Without unwind data libunwind would guess from rbp, and a guess may be a wrong frame.
        unw_proc_info_t info;
        if (unw_get_proc_info(&cursor, &info) != 0 || info.end_ip - info.start_ip <= 1)
            break;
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
