// `threads`: the script frames of a native thread, read from outside.
#include "arch/cpu.h"
#include "perl/objects.h"
#include "perl/values.h"

#define CONTEXTS_READ_MAX 5000

// glibc's thread-specific data: a thread has a table of blocks, of which the first lies just before the
// table.
enum {
    THREAD_BYTES_MAX = 4096,
    BLOCK_KEYS = 32,
    SPECIFIC_BYTES = 16,
    SPECIFIC_VALUE = 8,
};

struct stack_reader {
    struct perl_heap heap; // only its space and build
    struct perl_facts facts;
    uint64_t key; // under which each thread keeps its interpreter
};

struct walk {
    struct perl_heap *heap;
    const struct perl_facts *facts;
    uint64_t stack;
    int32_t top;
};

static uint64_t specific_interpreter(struct stack_reader *stacks, uint64_t pthread)
{
    struct perl_heap *heap = &stacks->heap;
    for (uint64_t table = pthread; table - pthread < THREAD_BYTES_MAX; table += WORD)
        if (perl_word(heap, table, 0) == table - (uint64_t)BLOCK_KEYS * SPECIFIC_BYTES)
            return perl_word(heap, perl_word(heap, table, stacks->key / BLOCK_KEYS * WORD),
                             stacks->key % BLOCK_KEYS * SPECIFIC_BYTES + SPECIFIC_VALUE);
    return 0;
}

static uint64_t interpreter_of(struct stack_reader *stacks, struct script_thread thread)
{
    const struct perl_facts *facts = &stacks->facts;
    if (!facts->globals)
        return specific_interpreter(stacks,
                                    thread.thread_pointer - (CPU_TLS_IS_ABOVE ? THREAD_BYTES_MAX : 0));
    bool runs = perl_number(&stacks->heap, facts->single_threaded, 0, 1) ||
                perl_runs_on(perl_word(&stacks->heap, facts->jump_buffer, 0), thread.stack_pointer,
                             thread.thread_pointer);
    return runs ? facts->globals : 0;
}

static void enter_stack(struct walk *walk, uint64_t stack)
{
    walk->top = (int32_t)perl_number(walk->heap, stack, STACK_TOP, 4);
    int32_t limit = (int32_t)perl_number(walk->heap, stack, STACK_LIMIT, 4);
    walk->stack = perl_stack_is_sound(walk->top, limit) ? stack : 0;
}

// The next context that a call, a format or an eval has made, or 0.
static uint64_t next_call(struct walk *walk)
{
    while (walk->stack && perl_spend(walk->heap, 1)) {
        if (walk->top < 0) {
            enter_stack(walk, perl_word(walk->heap, walk->stack, STACK_PREVIOUS));
            continue;
        }
        uint64_t context = perl_word(walk->heap, walk->stack, STACK_CONTEXTS) +
                           (uint64_t)walk->top-- * walk->facts->context_bytes;
        if (perl_context_is_call(perl_word(walk->heap, context, 0)))
            return context;
    }
    return 0;
}

// A new string, or NULL.
static char *name_call(const struct walk *walk, uint64_t context)
{
    struct perl_heap *heap = walk->heap;
    uint64_t kind = perl_word(heap, context, 0) & CONTEXT_KIND_MASK;
    if (kind != CONTEXT_OF_SUB)
        return xstrdup(kind == CONTEXT_OF_EVAL ? "(eval)" : "(format)");
    uint64_t body = perl_word(heap, perl_word(heap, context, walk->facts->context_sub), 0);
    uint64_t name = perl_word(heap, body, CODE_NAME);
    if (!(perl_number(heap, body, CODE_FLAGS, 4) & CODE_HAS_NO_GLOB))
        name = perl_word(heap, perl_word(heap, name, 0), GLOB_NAME);
    return perl_key_text(heap, name);
}

// A new string, or NULL.
static char *name_file(const struct walk *walk, uint64_t statement)
{
    struct perl_heap *heap = walk->heap;
    uint64_t file = perl_word(heap, statement, STATEMENT_FILE);
    if (walk->facts->globals)
        file = perl_word(heap, perl_word(heap, file, 0), GLOB_NAME) + KEY_TEXT + FILE_GLOB_PREFIX;
    return space_string(&heap->space, file, SCRIPT_FILE_MAX);
}

static void read_stack(void *state, struct script_thread thread, frame_list *frames, struct notes *text)
{
    struct stack_reader *stacks = state;
    struct perl_heap *heap = &stacks->heap;
    const struct perl_facts *facts = &stacks->facts;
    space_forget_all(&heap->space);
    heap->steps_left = CONTEXTS_READ_MAX;
    uint64_t interpreter = interpreter_of(stacks, thread);
    if (!perl_word(heap, interpreter, facts->at.main_package))
        return;
    struct walk walk = {.heap = heap, .facts = facts};
    enter_stack(&walk, perl_word(heap, interpreter, facts->at.stack));
    for (uint64_t statement = perl_word(heap, interpreter, facts->at.statement); statement;) {
        uint32_t line = (uint32_t)perl_number(heap, statement, STATEMENT_LINE, 4);
        uint64_t context = next_call(&walk);
        scoped_free char *function = context ? name_call(&walk, context) : NULL,
                         *file = name_file(&walk, statement);
        if (!line || !file || !*file)
            return;
        vec_push(frames, (struct frame){.function = notes_keep(text, function),
                                        .file = notes_keep(text, file),
                                        .line = line == NO_LINE ? 0 : line});
        statement = perl_word(heap, context, CONTEXT_STATEMENT);
    }
}

static void close_stacks(void *state)
{
    space_close(&((struct stack_reader *)state)->heap.space);
    free(state);
}

static bool open_reader(struct stack_reader *stacks, struct modules *modules, struct error *err)
{
    struct module *module = scripts_interpreter(modules, &perl_probe);
    if (!module || !perl_probe.has_started(module))
        return error_set(err, "the Perl interpreter is not running in this process now");
    if (!perl_recognise(module, &stacks->heap.build, err) ||
        !perl_find_facts(&stacks->heap.build, &stacks->facts, err) ||
        !space_open(&stacks->heap.space, modules, (struct space_options){.without_usage = true}, err))
        return false;
    stacks->key = perl_number(&stacks->heap, stacks->facts.thread_key, 0, 4);
    return stacks->facts.globals || !modules_named(modules, "ld-musl-") ||
           error_set(err, "this build of Perl keeps a thread's interpreter in a way that we do not know");
}

static void *open_stacks(struct modules *modules, struct error *err)
{
    struct stack_reader *stacks = xcalloc(1, sizeof *stacks);
    if (open_reader(stacks, modules, err))
        return stacks;
    close_stacks(stacks);
    return NULL;
}

const struct script_stacks perl_stacks = {
    .open = open_stacks, .read = read_stack, .close = close_stacks, .evaluator = PERL_EVALUATOR};
