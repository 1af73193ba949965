// A Perl thread. `state` is the interpreter's main package. Without threads, `thread` is PL_top_env.
//
// Perl's stacks keep nothing alive, so every field may be damaged.
#include "scripts.h"

#include "base/page.h"
#include "perl_heap.h"

#include <string.h>

#define LOOP_CONTEXT 4

SCRIPT_READER(perl);

static uint64_t thread_interpreter;

static uint64_t get_specific(uint32_t key)
{
    (void)key;
    return model_get(thread_interpreter);
}

// After an entry of the table of keys: a hash, the size, the text, and a flag after its terminator.
static uint64_t new_name(const char *text, bool utf8)
{
    uint64_t name = model_alloc(ENTRY_BYTES + WORD + strlen(text) + 2) + ENTRY_BYTES;
    model_put_number(name, map_hash(0, text, strlen(text)), 4);
    model_put_number(name + 4, strlen(text), 4);
    model_put_bytes(name + WORD, text, strlen(text) + 1);
    model_put_number(name + WORD + strlen(text) + 1, utf8, 1);
    return name;
}

// A value whose body has `word` at `offset`.
static uint64_t new_value(uint64_t offset, uint64_t word)
{
    uint64_t value = model_alloc(24), body = model_alloc(112);
    model_put(value, body);
    model_put(body + offset, word);
    return value;
}

static uint64_t new_statement(uint64_t file, uint32_t line)
{
    uint64_t statement = model_alloc(64);
    model_put_number(statement + STATEMENT_LINE, line, 4);
    model_put(statement + STATEMENT_FILE, file);
    return statement;
}

static uint64_t new_file(const struct perl_facts *facts, const char *path)
{
    scoped_free char *name = xasprintf("_<%s", path);
    return facts->globals ? new_value(GLOB_NAME, new_name(name, false)) : model_text(path);
}

// A sub has its name itself, or in its glob.
static uint64_t new_sub(uint64_t name, bool in_glob)
{
    uint64_t sub = new_value(CODE_NAME, in_glob ? new_value(GLOB_NAME, name) : name);
    model_put_number(model_get(sub) + CODE_FLAGS, in_glob ? 0 : CODE_HAS_NO_GLOB, 4);
    return sub;
}

struct context {
    uint64_t flags, caller, sub;
};

static uint64_t new_stack(const struct perl_facts *facts, uint64_t previous, const struct context *contexts,
                          size_t count)
{
    uint64_t stack = model_alloc(48), context = model_alloc(count * facts->context_bytes);
    model_put(stack + STACK_CONTEXTS, context);
    model_put(stack + STACK_PREVIOUS, previous);
    model_put_number(stack + STACK_TOP, count - 1, 4);
    model_put_number(stack + STACK_LIMIT, 40, 4);
    for (size_t i = 0; i < count; i++, context += facts->context_bytes) {
        model_put(context, contexts[i].flags);
        model_put(context + CONTEXT_STATEMENT, contexts[i].caller);
        model_put(context + facts->context_sub, contexts[i].sub);
    }
    return stack;
}

// Two stacks of contexts, as in a sort block. The loop and the `eval {}` are no frames.
static uint64_t new_stacks(const struct perl_facts *facts)
{
    uint64_t script = new_file(facts, "main.pl"), hidden = new_statement(script, 999);
    uint64_t latin = new_sub(new_name("caf\xe9", false), true);
    const struct context outer[] = {
        {CONTEXT_OF_SUB, new_statement(script, 30), latin},
        {LOOP_CONTEXT, hidden, 0},
        {CONTEXT_OF_EVAL | CONTEXT_IS_TRY, hidden, 0},
    };
    uint64_t utf8 = new_sub(new_name("größe", true), false);
    uint64_t in_script = new_statement(script, 7);
    const struct context inner[] = {
        {CONTEXT_OF_EVAL, in_script, 0},
        {CONTEXT_OF_SUB, new_statement(new_file(facts, "(eval 1)"), 1), utf8},
    };
    return new_stack(facts, new_stack(facts, 0, outer, COUNT_OF(outer)), inner, COUNT_OF(inner));
}

struct script_model perl_script_model(unsigned version, bool threads)
{
    // It ends where the mapping does, so a reader that misses its terminator faults.
    static const char file[32] = "/srv/application/lib/MyCache.pm";
    struct script_model model = {.target = model_create((struct model_options){.library = "/lib/libperl.so"}),
                                 .reader = &reader};
    uint64_t interpreter = perl_interpreter_model(version, threads),
             text = MODEL_HEAP + PAGE_BYTES_MIN - sizeof file;
    model_define("pthread_getspecific", (uint64_t)get_specific);
    script_model_plan(&model);
    struct perl_facts facts;
    memcpy(&facts, model.facts, sizeof facts);
    model_put_bytes(text, file, sizeof file);
    model.frame = new_statement(threads ? text : new_file(&facts, file), 12);
    model_put(interpreter + facts.at.statement, model.frame);
    model_put(interpreter + facts.at.stack, new_stacks(&facts));
    model_put(model.state = interpreter + facts.at.main_package, model_alloc(HEAD_BYTES));
    if (threads) {
        uint64_t array = model_alloc(HEAD_BYTES);
        model_put_number(array + HEAD_FLAGS, KIND_ARRAY, 4);
        model_put(interpreter + facts.at.stack - WORD, array);
        model_put(interpreter + facts.at.stack + WORD, array);
    }
    model.thread = threads ? (thread_interpreter = model_alloc(WORD)) : facts.jump_buffer;
    model_put(model.thread, threads ? interpreter : (uint64_t)__builtin_frame_address(0) + PAGE_BYTES_MIN);
    return model;
}
