#include "heap/holding/frames.h"

#include "base/text.h"
#include "heap/stacks.h"
#include "symbols/symbolizer.h"
#include "symbols/wrappers.h"

#include <string.h>
#include <sys/param.h>

struct survey {
    thread_part_list *parts;
    struct heap_scan *scan;
    struct unwinder *unwinder;
    struct symbolizer symbolizer;
    thread_stack_list stacks;
};

bool module_is_system_library(const struct module *module)
{
    return !module->executable &&
           (text_starts(module->path, "/usr/lib") || text_starts(module->path, "/lib"));
}

static char *thread_name(const struct process *process, pid_t tid)
{
    struct process_stat thread, main;
    if (tid == process->pid)
        return xstrdup("main");
    bool named = thread_stat(process, tid, &thread) && process_stat(process, &main) &&
                 strcmp(thread.name, main.name) != 0;
    return named ? xstrdup(thread.name) : xasprintf("%d", tid);
}

// Takes `part.function`.
static void add_part(struct survey *survey, struct thread_part part)
{
    part.thread = xstrdup(part.thread);
    vec_push(survey->parts, part);
}

// Gives the addresses from the thread pointer to their far end.
static struct range add_thread_locals(struct survey *survey, const struct thread_state *thread,
                                      struct thread_part part)
{
    struct modules *modules = survey->scan->space->modules;
    struct module *program = modules_at(modules, modules->entry);
    const struct range none = {thread->thread_pointer, thread->thread_pointer};
    if (!program || !thread->thread_pointer)
        return none;
    vec_each (segment, &program->segments) {
        if (segment->p_type != PT_TLS)
            continue;
        uint64_t start = cpu_program_tls(thread->thread_pointer, segment->p_memsz, MAX(segment->p_align, 1));
        uint64_t end = CPU_TLS_IS_ABOVE ? start + segment->p_memsz : thread->thread_pointer;
        vec_each (symbol, &module_symtab(program)->thread_locals) {
            part.symbol = symbol;
            part.range = (struct range){start + symbol->address, start + symbol->address + symbol->size};
            if (symbol->size >= WORD && part.range.start >= start && part.range.end <= end)
                add_part(survey, part);
        }
        if (!module_symtab(program)->thread_locals.count) {
            part.range = (struct range){start, end};
            part.function = xstrdup("thread-locals");
            add_part(survey, part);
        }
        return (struct range){MIN(start, thread->thread_pointer), end};
    }
    return none;
}

// The outermost of the functions in a frame that the program's author wrote, or NULL.
static const char *function_at(struct survey *survey, uint64_t address)
{
    struct module *module = modules_at(survey->scan->space->modules, address - 1);
    if (!module || module_is_system_library(module))
        return NULL;
    scoped_vec frame_list frames = {0};
    symbolizer_append(&survey->symbolizer, module, address, &frames);
    for (size_t i = frames.count; i--;)
        if (!wrapper_frame(&frames.items[i], NULL))
            return frames.items[i].function;
    return NULL;
}

// `part.range` is the stack.
static void add_frames(struct survey *survey, const struct thread_state *thread, struct thread_part part)
{
    uint64_t end = part.range.end;
    struct backtrace trace;
    trace.count = 0;
    if (survey->unwinder && range_holds(part.range, thread->stack_pointer))
        unwind_thread(survey->unwinder, &thread->regs, &trace);
    for (size_t i = 0; i < trace.count; i++) {
        const char *function = function_at(survey, trace.addresses[i]);
        bool last = i + 1 == trace.count;
        part.range.end = last ? end : trace.stack_pointers[i + 1];
        if (!function || part.range.end <= part.range.start || part.range.end > end)
            continue;
        part.function = xasprintf("%s%s%s", function, text_ends(function, "()") ? "" : "()",
                                  last && !trace.complete ? " or a caller" : "");
        add_part(survey, part);
        part.range.start = part.range.end;
    }
    part.function = NULL;
    part.range.end = end;
    if (part.range.start < end)
        add_part(survey, part);
}

static void add_thread(struct survey *survey, const struct thread_state *thread)
{
    const struct process *process = survey->scan->space->modules->process;
    scoped_free char *name = thread_name(process, thread->tid);
    struct thread_part part = {.tid = thread->tid, .thread = name};
    const struct thread_stack *stack = range_find(&survey->stacks, thread->stack_pointer);
    vec_each (other, &survey->stacks)
        if (!stack && (other->descriptor ? cpu_is_descriptor_of(other->descriptor, thread->thread_pointer)
                                         : thread->tid == process->pid))
            stack = other;
    struct range locals = survey->unwinder ? add_thread_locals(survey, thread, part) : (struct range){0};
    if (!stack)
        return;
    part.range = stack->range;
    if (range_holds(stack->range, locals.start)) {
        part.range = (struct range){locals.end, stack->range.end};
        add_part(survey, part);
        part.range = (struct range){stack->range.start, locals.start};
    }
    add_frames(survey, thread, part);
}

void thread_parts_find(thread_part_list *parts, struct heap_scan *scan, bool in_detail)
{
    struct survey survey = {
        .parts = parts, .scan = scan, .unwinder = in_detail ? unwinder_create(scan->space->modules) : NULL};
    thread_stacks_find(scan->space, &survey.stacks);
    vec_each (thread, &scan->threads)
        add_thread(&survey, thread);
    vec_sort(parts, range_compare);
    vec_deinit(&survey.stacks);
    symbolizer_deinit(&survey.symbolizer);
    unwinder_destroy(survey.unwinder);
}

void thread_parts_deinit(thread_part_list *parts)
{
    vec_each (part, parts) {
        free(part->thread);
        free(part->function);
    }
    vec_deinit(parts);
}
