#include "ruby/graph/threads.h"

#include "ruby/graph/nodes.h"
#include "ruby/graph/origins.h"
#include "ruby/graph/owners.h"
#include "ruby/objects/code.h"
#include "ruby/objects/symbols.h"

#include <setjmp.h>
#include <string.h>

#define ENVIRONMENT_ESCAPED 4 // a flag in the word that a pointer to locals points at
#define STACK_BYTES_MIN (16 * KIB)

enum { // from `context_machine`
    MACHINE_STACK_START = 0,
    MACHINE_STACK_END = 8,
    MACHINE_REGISTERS = 24,
    MACHINE_REGISTER_WORDS = sizeof(__jmp_buf) / WORD,
};

// A thread's or a fiber's.
struct ruby_stack {
    struct build *build;
    uint64_t context;
    const char *name;  // "thread worker-3"
    const char *kinds; // "threads"
    uint32_t fiber;    // whose variables its frames are; NO_NODE if they are roots
    struct map seen;   // the values in its outer frames
};

uint64_t ruby_threads_environment(struct ruby_reader *reader, uint64_t pointer)
{
    return ruby_word(reader, pointer) & ENVIRONMENT_ESCAPED ? ruby_word(reader, pointer + WORD) : 0;
}

static uint32_t add_variable(const struct ruby_stack *stack, struct variable variable, enum root_rank rank)
{
    struct graph *graph = &stack->build->graph;
    if (stack->fiber == NO_NODE)
        return graph_add_root(graph, variable, rank);
    uint32_t node = graph_add_variable(graph, variable);
    graph_add_edge(graph, stack->fiber, node, 0);
    return node;
}

// NO_NODE for a frame of C code.
static uint32_t add_frame_variable(const struct ruby_stack *stack, uint64_t code)
{
    struct ruby_reader *reader = &stack->build->reader;
    scoped_free char *place = origin_describe_code(reader, code);
    if (!place)
        return NO_NODE;
    scoped_free char *name = xasprintf("%s: %s", stack->name, place),
                     *group = xasprintf("%s: %s", stack->kinds, place);
    return add_variable(stack,
                        (struct variable){.name = name,
                                          .group = group,
                                          .library = origin_of_code_is_library(reader, code),
                                          .described = true},
                        RANK_STACK);
}

// What is passed from frame to frame belongs to the outermost that has it.
static void hold(struct ruby_stack *stack, uint32_t frame, uint64_t value)
{
    if (!map_get(&stack->seen, value) && nodes_refer_to_word(stack->build, frame, value, 0))
        map_put(&stack->seen, value, stack);
    else
        nodes_refer_to_word(stack->build, frame, value, EDGE_WEAK);
}

// Locals that a closure has captured leave copies behind, which are no longer the variables.
static void add_frame(struct ruby_stack *stack, uint32_t node, uint64_t frame, struct range values)
{
    struct ruby_reader *reader = &stack->build->reader;
    uint64_t environment = ruby_threads_environment(reader, ruby_word(reader, frame + FRAME_ENVIRONMENT));
    hold(stack, node, ruby_word(reader, frame + FRAME_SELF));
    hold(stack, node, environment);
    nodes_refer_to_word(stack->build, node, ruby_word(reader, frame + FRAME_CODE), EDGE_WEAK);
    nodes_refer_to_word(stack->build, node, ruby_word(reader, frame + FRAME_BLOCK), EDGE_WEAK);
    cursor_each (word, cursor_on_words(reader, values.start, range_bytes(values) / WORD)) {
        if (environment)
            nodes_refer_to_word(stack->build, node, word.value, EDGE_WEAK);
        else
            hold(stack, node, word.value);
    }
}

// Values grow up from the start of the VM's stack, and frames down from its end. A frame of C code counts
// with its caller's.
static void add_frames(struct ruby_stack *stack, uint32_t node)
{
    struct ruby_reader *reader = &stack->build->reader;
    uint64_t start = ruby_word(reader, stack->context + CONTEXT_STACK);
    struct range frames = ruby_context_frames(reader, stack->context);
    uint64_t innermost = frames.start, size = reader->layout->frame_bytes;
    for (uint64_t left = range_bytes(frames) / size; left-- && reader->words_left;
         reader->words_left -= !!reader->words_left) {
        uint64_t frame = innermost + left * size, top = ruby_word(reader, frame + FRAME_TOP);
        if (!top)
            return;
        top = MIN(MAX(top, start), innermost);
        uint32_t own = add_frame_variable(stack, ruby_word(reader, frame + FRAME_CODE));
        node = own == NO_NODE ? node : own;
        add_frame(stack, node, frame, (struct range){start, top});
        start = top;
    }
}

// As far as it reached when it last gave way, which is what the collector would see too.
static void add_machine_stack(const struct ruby_stack *stack, uint32_t node)
{
    struct ruby_reader *reader = &stack->build->reader;
    uint64_t machine = stack->context + reader->layout->context_machine;
    uint64_t high = ruby_word(reader, machine + MACHINE_STACK_START),
             low = ruby_word(reader, machine + MACHINE_STACK_END);
    nodes_refer_to_words(stack->build, node, machine + MACHINE_REGISTERS, MACHINE_REGISTER_WORDS, EDGE_WEAK);
    if (low && low < high)
        nodes_refer_to_words(stack->build, node, round_down(low, WORD),
                             MIN((high - low) / WORD, STACK_WORDS_MAX), EDGE_WEAK);
}

struct locals {
    const struct ruby_stack *stack;
    const char *before, *after; // the name
    uint64_t key;
};

static void add_local(const struct locals *locals, const char *key, uint64_t value)
{
    scoped_free char *name = xasprintf("%s:%s%s", locals->before, key ?: "?", locals->after);
    uint32_t node = add_variable(locals->stack, (struct variable){.name = name}, RANK_VARIABLE);
    nodes_refer(locals->stack->build, node, value, 0);
}

static bool add_local_of_hash(void *context, struct member member)
{
    struct locals *locals = context;
    if (member.kind == MEMBER_VALUE) {
        scoped_free char *key = ruby_symbol_name(&locals->stack->build->reader, locals->key);
        add_local(locals, key, member.value);
    }
    locals->key = member.value;
    return true;
}

static void add_locals_of_hash(struct locals locals, uint64_t value)
{
    struct build *build = locals.stack->build;
    struct ruby_object hash;
    if (!ruby_object_read(&build->reader, value, &hash) || hash.type != T_HASH)
        return;
    map_put(&build->thread_tables, value, build);
    ruby_members_each(&build->reader, &hash, add_local_of_hash, &locals);
}

static void add_stack(struct ruby_stack *stack, uint32_t node)
{
    struct ruby_reader *reader = &stack->build->reader;
    uint64_t table = ruby_word(reader, stack->context + reader->layout->context_locals);
    bool by_id = reader->layout->version == 27;
    cursor_each (local, by_id ? cursor_on_st_table(reader, table) : cursor_on_id_table(reader, table)) {
        scoped_free char *key = ruby_serial_name(reader, by_id ? ruby_serial(local.key) : local.key);
        add_local(&(struct locals){stack, "Thread.current[", "]", 0}, key, local.value);
    }
    if (reader->layout->version >= 32)
        add_locals_of_hash((struct locals){stack, "Fiber[", "]", 0},
                           ruby_word(reader, stack->context + reader->layout->context_storage));
    nodes_refer_to_words(stack->build, node, stack->context, reader->layout->context_machine / WORD,
                         EDGE_WEAK);
    add_frames(stack, node);
    add_machine_stack(stack, node);
    map_deinit(&stack->seen);
}

static uint64_t machine_stack_of(struct ruby_reader *reader, uint64_t context)
{
    return ruby_word(reader, context + reader->layout->context_machine + MACHINE_STACK_START);
}

// From 3.3 a thread has its stack from malloc, and keeps it after it has ended.
static void hide_old_stack(struct build *build, uint64_t thread)
{
    cursor_each (word, cursor_on_words(&build->reader, thread, build->reader.layout->thread_name / WORD)) {
        uint32_t block = owners_block_from(build, word.value);
        if (block != NO_BLOCK && !owners_is_claimed(build, block) &&
            word.key * WORD != build->reader.layout->thread_vm &&
            blocks_size(build->blocks, block) >= STACK_BYTES_MIN)
            owners_hide(build, word.value);
    }
}

// A thread that has ended, or was left behind by a fork, has no stack.
void ruby_threads_note(struct build *build, const struct ruby_object *object, uint64_t thread)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t context = ruby_word(reader, thread + reader->layout->thread_context);
    uint64_t values = ruby_word(reader, context + CONTEXT_STACK);
    owners_hide(build, values); // above its top it is stale
    hide_old_stack(build, thread);
    if (values && machine_stack_of(reader, context) &&
        ruby_word(reader, thread + THREAD_SELF) == object->address)
        vec_push(&build->threads, object->address);
}

static char *name_thread(struct ruby_reader *reader, uint64_t thread, uint64_t context)
{
    uint64_t field = thread + ruby_after_mutex(reader->space.modules, reader->layout->thread_name);
    scoped_free char *name = ruby_text(reader, ruby_word(reader, field), NAME_MAX_BYTES);
    const struct mapping *mapping =
        maps_find(&reader->space.smaps.maps, machine_stack_of(reader, context) - 1);
    return xasprintf("thread %s", name
                                      ?: mapping && strcmp(mapping->path, "[stack]") == 0 ? "main"
                                                                                          : "(unnamed)");
}

static void add_thread(struct build *build, const struct ruby_object *object)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t thread = object->words[DATA_POINTER / WORD];
    uint64_t context = ruby_word(reader, thread + reader->layout->thread_context);
    scoped_free char *name = name_thread(reader, thread, context);
    struct ruby_stack stack = {
        .build = build, .context = context, .name = name, .kinds = "threads", .fiber = NO_NODE};
    uint32_t root = add_variable(
        &stack, (struct variable){.name = name, .group = "threads", .library = true, .described = true},
        RANK_STACK);
    nodes_hold_permanent(build, root, object->address);
    add_locals_of_hash((struct locals){&stack, "Thread.current.thread_variable_get(", ")", 0},
                       ruby_variable(reader, object, "locals"));
    add_stack(&stack, root);
}

void ruby_threads_add_roots(struct build *build)
{
    struct ruby_object object;
    vec_each (thread, &build->threads)
        nodes_set_permanent(build, *thread);
    vec_each (thread, &build->threads)
        if (ruby_object_read(&build->reader, *thread, &object))
            add_thread(build, &object);
}

void ruby_threads_add_fiber(struct build *build, uint32_t node, uint64_t fiber)
{
    struct ruby_reader *reader = &build->reader;
    uint64_t context = fiber + FIBER_CONTEXT,
             thread = ruby_word(reader, context + reader->layout->context_thread);
    if (ruby_word(reader, context + reader->layout->context_fiber) == fiber &&
        ruby_word(reader, thread + reader->layout->thread_context) != context)
        add_stack(
            &(struct ruby_stack){
                .build = build, .context = context, .name = "fiber", .kinds = "fibers", .fiber = node},
            node);
}
