#include "allocators/functions.h"

#include "arch/loads.h"
#include "unwind/unwinder.h"

#define CODE_MAX (256 * MIB)
#define FUNCTIONS_MAX 1024
#define LIBRARY_BYTES MIB    // the most code that an allocator has
#define FILE_BYTES (4 * KIB) // and one of its source files, where there are no unwind tables

struct search {
    struct unwinder *unwinder;
    struct range range; // of one segment
    struct space *space;
    struct range got; // through which variables are named where the linker does not shorten that, as on arm64
    const uint8_t *code;
    VEC(uint64_t) called; // the targets of calls; filled when it is first needed
    range_list found;
};

static uint64_t branch_at(const struct search *search, uint64_t address, bool *is_call)
{
    uint64_t target = instruction_branch(search->code + (address - search->range.start), address, is_call);
    return range_holds(search->range, target) ? target : 0;
}

// For code with no unwind table, such as musl's: a function runs from one target of a call to the next.
static struct range between_calls(struct search *search, uint64_t address)
{
    bool is_call, is_listed = search->called.count;
    for (uint64_t at = search->range.start, target; !is_listed && at < search->range.end; at++)
        if ((target = branch_at(search, at, &is_call)) && is_call)
            vec_push(&search->called, target);
    struct range function = {MAX(address - FILE_BYTES, search->range.start),
                             MIN(address + FILE_BYTES, search->range.end)};
    vec_each (target, &search->called) {
        if (*target <= address)
            function.start = MAX(function.start, *target);
        else
            function.end = MIN(function.end, *target);
    }
    return function;
}

static void add_function_at(struct search *search, uint64_t address)
{
    vec_each (function, &search->found)
        if (range_holds(*function, address))
            return;
    if (search->found.count == FUNCTIONS_MAX)
        return;
    struct range function = unwinder_function(search->unwinder, address);
    bool is_sound = range_holds(function, address) && function.start >= search->range.start &&
                    function.end <= search->range.end;
    vec_push(&search->found, is_sound ? function : between_calls(search, address));
}

// A thread in a callee is known by its return address, but that takes an unwind table.
static void add_successors(struct search *search, struct range function)
{
    bool has_table = unwinder_function(search->unwinder, function.start).end, is_call;
    uint64_t reach = has_table ? LIBRARY_BYTES : FILE_BYTES;
    for (uint64_t at = function.start; at < function.end; at++) {
        uint64_t target = branch_at(search, at, &is_call);
        if (target && !range_holds(function, target) && !(is_call && has_table) &&
            target - at + reach < 2 * reach &&
            unwinder_function(search->unwinder, target).start == (has_table ? target : 0))
            add_function_at(search, target);
    }
}

static void search_segment(struct search *search, const range_list *variables)
{
    for (uint64_t at = search->range.start; at < search->range.end; at++) {
        uint64_t named = instruction_variable(search->code + (at - search->range.start), at);
        if (!named)
            continue;
        named =
            range_holds(search->got, named) && named % WORD == 0 ? space_word(search->space, named) : named;
        vec_each (variable, variables)
            if (range_holds(*variable, named))
                add_function_at(search, at);
    }
    // A chain of tail calls is followed only by unwind tables: without them it would take in the whole
    // program.
    for (size_t i = 0, naming = search->found.count; i < search->found.count; i++)
        if (i < naming || unwinder_function(search->unwinder, search->found.items[i].start).end)
            add_successors(search, search->found.items[i]);
}

void functions_find(struct space *space, const struct module *module, const range_list *variables,
                    range_list *functions)
{
    scoped_vec range_list segments = {0};
    struct unwinder *unwinder = unwinder_create(space->modules);
    uint64_t got = 0, got_bytes = 0;
    struct module *loaded = modules_at(space->modules, module->start);
    if (loaded)
        module_section(loaded, ".got", &got, &got_bytes);
    functions_add_all(module, &segments);
    vec_each (segment, &segments) {
        scoped_free uint8_t *code = xcalloc(range_bytes(*segment) + CODE_MATCH_BYTES, 1);
        space_read(space, segment->start, code, range_bytes(*segment));
        struct search search = {.unwinder = unwinder,
                                .range = *segment,
                                .space = space,
                                .got = {got, got + got_bytes},
                                .code = code};
        search_segment(&search, variables);
        vec_each (function, &search.found)
            vec_push(functions, *function);
        vec_deinit(&search.found);
        vec_deinit(&search.called);
    }
    unwinder_destroy(unwinder);
}

void functions_add_all(const struct module *module, range_list *functions)
{
    vec_each (segment, &module->segments) {
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            vec_push(functions, (struct range){start, start + MIN(segment->p_filesz, CODE_MAX)});
    }
}
