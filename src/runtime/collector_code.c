#include "runtime/collector_code.h"

#include "allocators/functions.h"
#include "arch/flow.h"
#include "arch/loads.h"
#include "unwind/unwinder.h"

#include <string.h>

#define FUNCTIONS_MAX 32
#define PARTS_MAX 4
#define FUNCTION_BYTES_MAX (256 * KIB)
#define CONSTANTS_BYTES_MAX (64 * MIB)
#define STEPS_TO_MESSAGE 16

struct search {
    struct space space;
    struct unwinder *unwinder;
    struct module *module;
    const struct collector_signature *signature;
    uint64_t message, stack_check_failure;
    struct range text;
    uint8_t *bytes; // of `text`
};

struct function {
    range_list parts;                       // the compiler moves what seldom runs to a part of its own
    struct map targets;                     // of its jumps
    struct map surely_before, maybe_before; // the instructions that are reached without the test
    bool has_test, clears_flag;
};

static uint64_t find_message(struct search *search)
{
    const char *message = search->signature->message;
    vec_each (segment, &search->module->segments) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W)
            continue;
        uint64_t start = search->module->bias + segment->p_vaddr,
                 size = MIN(segment->p_filesz, CONSTANTS_BYTES_MAX);
        scoped_free char *bytes = xmalloc(size + 1);
        space_read(&search->space, start, bytes, size);
        const char *found = memmem(bytes, size, message, strlen(message));
        if (found)
            return start + (uint64_t)(found - bytes);
    }
    return 0;
}

static bool decode(const struct search *search, uint64_t address, struct flow *flow)
{
    return range_holds(search->text, address) && flow_decode(search->bytes + (address - search->text.start),
                                                             search->text.end - address, address, flow);
}

static bool leads_to_message(const struct search *search, uint64_t address)
{
    struct flow flow = {.next = address};
    for (int i = 0; i < STEPS_TO_MESSAGE && decode(search, flow.next, &flow) && flow.kind <= FLOW_PADDING;
         i++)
        if (flow.constant == search->message)
            return true;
    return false;
}

static bool is_test(const struct search *search, const struct flow *flow)
{
    return flow->kind == FLOW_BRANCH &&
           (leads_to_message(search, flow->target) || leads_to_message(search, flow->next));
}

static bool any_holds(const range_list *ranges, uint64_t address)
{
    vec_each (range, ranges)
        if (range_holds(*range, address))
            return true;
    return false;
}

static void add_function_at(const struct search *search, uint64_t address, range_list *list, size_t limit)
{
    if (list->count >= limit || any_holds(list, address))
        return;
    struct range range = range_overlap(unwinder_function(search->unwinder, address), search->text);
    if (range_holds(range, address) && range_bytes(range) <= FUNCTION_BYTES_MAX)
        vec_push(list, range);
}

// Those that name the message, and those that branch to where it is named.
static void find_candidates(const struct search *search, range_list *candidates)
{
    scoped_vec range_list naming = {0};
    for (uint64_t at = search->text.start; at < search->text.end; at++)
        if (flow_match_constant(search->bytes + (at - search->text.start), at) == search->message)
            add_function_at(search, at, &naming, FUNCTIONS_MAX);
    bool is_call;
    for (uint64_t at = search->text.start, target; at < search->text.end; at++)
        if ((target = instruction_branch(search->bytes + (at - search->text.start), at, &is_call)) &&
            !is_call && any_holds(&naming, target) && leads_to_message(search, target))
            add_function_at(search, at, candidates, FUNCTIONS_MAX);
    vec_each (range, &naming)
        add_function_at(search, range->start, candidates, FUNCTIONS_MAX);
}

static void read_function(const struct search *search, struct function *function)
{
    for (size_t i = 0; i < function->parts.count; i++) { // the list grows
        struct flow flow = {.next = function->parts.items[i].start};
        while (flow.next < function->parts.items[i].end && decode(search, flow.next, &flow)) {
            function->has_test |= is_test(search, &flow);
            function->clears_flag |= flow.cleared_bits == search->signature->running_flag;
            if (flow.target && flow.kind != FLOW_CALL)
                map_put(&function->targets, flow.target, function);
            if (flow.kind == FLOW_BRANCH)
                add_function_at(search, flow.target, &function->parts, PARTS_MAX);
        }
    }
}

static uint64_t callee_of(struct search *search, struct flow call)
{
    if (range_holds(search->text, call.target))
        call.pointer = flow_match_plt_entry(search->bytes + (call.target - search->text.start), call.target);
    return call.pointer ? space_word(&search->space, call.pointer) : call.target;
}

static bool never_returns(struct search *search, struct flow call)
{
    uint64_t callee = callee_of(search, call);
    if (callee && callee == search->stack_check_failure)
        return true;
    struct range range = unwinder_function(search->unwinder, callee);
    struct flow flow = {.next = callee};
    if (!callee || range.start != callee || range_bytes(range) > FUNCTION_BYTES_MAX)
        return false;
    while (flow.next < range.end)
        if (!decode(search, flow.next, &flow) || flow.kind == FLOW_END ||
            ((flow.kind == FLOW_JUMP || flow.kind == FLOW_BRANCH) && !range_holds(range, flow.target)))
            return false;
    return true;
}

// If a jump leads to what follows a call, that may be the only way there: some functions never return.
static bool may_not_return(const struct search *search, const struct function *function, struct flow flow)
{
    uint64_t after = flow.next;
    while (!map_get(&function->targets, after) && decode(search, after, &flow) && flow.kind == FLOW_PADDING)
        after = flow.next;
    return map_get(&function->targets, after);
}

// False if it meets a jump that it cannot follow.
static bool walk_to_tests(struct search *search, struct function *function, struct map *reached)
{
    scoped_vec VEC(uint64_t) next = {0};
    bool only_sure = reached == &function->surely_before, is_whole = true;
    for (vec_push(&next, function->parts.items[0].start); next.count;) {
        uint64_t at = next.items[--next.count];
        struct flow flow;
        if (map_get(reached, at) || !any_holds(&function->parts, at) || !decode(search, at, &flow))
            continue;
        map_put(reached, at, function);
        if (is_test(search, &flow) || (flow.kind == FLOW_CALL && may_not_return(search, function, flow) &&
                                       (only_sure || never_returns(search, flow))))
            continue;
        is_whole &= flow.kind != FLOW_JUMP || flow.target;
        if (flow.kind == FLOW_BRANCH || flow.kind == FLOW_JUMP)
            vec_push(&next, flow.target);
        if (flow.kind != FLOW_JUMP && flow.kind != FLOW_END)
            vec_push(&next, flow.next);
    }
    return is_whole;
}

static void add_instructions(struct search *search, struct function *function, struct collector_code *code)
{
    walk_to_tests(search, function, &function->surely_before);
    bool is_whole = walk_to_tests(search, function, &function->maybe_before);
    vec_each (part, &function->parts) {
        struct flow flow;
        for (uint64_t at = part->start; at < part->end && decode(search, at, &flow); at = flow.next)
            if (!map_get(&function->surely_before, at))
                vec_push(&code->ranges, (struct code_range){{at, flow.next},
                                                            is_whole && !map_get(&function->maybe_before, at)
                                                                ? OWNER_COLLECTOR
                                                                : OWNER_DOUBTFUL});
    }
}

static void function_deinit(struct function *function)
{
    vec_deinit(&function->parts);
    map_deinit(&function->targets);
    map_deinit(&function->surely_before);
    map_deinit(&function->maybe_before);
}

static bool add_collector(struct search *search, struct collector_code *code)
{
    scoped_vec range_list candidates = {0}, done = {0};
    find_candidates(search, &candidates);
    vec_each (candidate, &candidates) {
        if (any_holds(&done, candidate->start))
            continue;
        SCOPED(function_deinit) struct function function = {0};
        vec_push(&function.parts, *candidate);
        read_function(search, &function);
        if (!function.has_test)
            continue;
        if (search->signature->running_flag && !function.clears_flag)
            return false;
        add_instructions(search, &function, code);
        vec_each (part, &function.parts)
            vec_push(&done, *part);
    }
    return code->ranges.count;
}

static void add_evaluators(const struct search *search, struct collector_code *code)
{
    scoped_vec range_list functions = {0};
    for (const char *const *name = search->signature->evaluators; *name; name++)
        add_function_at(search, module_lookup(search->module, *name), &functions, FUNCTIONS_MAX);
    vec_each (function, &functions)
        vec_push(&code->ranges, (struct code_range){*function, OWNER_PROGRAM});
}

static bool read_text(struct search *search)
{
    scoped_vec range_list segments = {0};
    functions_add_all(search->module, &segments);
    vec_each (segment, &segments)
        if (range_bytes(*segment) > range_bytes(search->text))
            search->text = *segment;
    search->bytes = xcalloc(range_bytes(search->text) + CODE_MATCH_BYTES, 1);
    return space_read(&search->space, search->text.start, search->bytes, range_bytes(search->text));
}

static void search_deinit(struct search *search)
{
    free(search->bytes);
    unwinder_destroy(search->unwinder);
    space_close(&search->space);
}

bool collector_code_find(struct modules *modules, const struct collector_signature *signature,
                         struct collector_code *code, struct error *err)
{
    SCOPED(search_deinit)
    struct search search = {.unwinder = unwinder_create(modules), .signature = signature};
    *code = (struct collector_code){0};
    if (!space_open(&search.space, modules, (struct space_options){.without_usage = true}, err))
        return false;
    search.stack_check_failure = modules_lookup(modules, "__stack_chk_fail");
    search.module = scripts_interpreter(modules, signature->runtime->scripts->probe);
    if (!search.module || !(search.message = find_message(&search)) || !read_text(&search) ||
        !add_collector(&search, code)) {
        collector_code_deinit(code);
        return error_set(err, "the collector's code was not found in this build");
    }
    add_evaluators(&search, code);
    vec_sort(&code->ranges, range_compare);
    return true;
}

void collector_code_deinit(struct collector_code *code)
{
    vec_deinit(&code->ranges);
}

enum code_owner collector_code_owner(const struct collector_code *code, uint64_t address)
{
    const struct code_range *found = range_find(&code->ranges, address);
    return found ? found->owner : OWNER_EITHER;
}

const struct collector_signature *collector_signature_of(const struct runtime *runtime)
{
    registry_each (signature, collector_signatures)
        if ((*signature)->runtime == runtime)
            return *signature;
    return NULL;
}
