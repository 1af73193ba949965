// A Perl thread. `state` is the interpreter's phase.
//
// Perl's stacks keep nothing alive, so every field may be damaged.
#include "scripts.h"

#include "base/page.h"
#include "perl/layout.h"

#include <string.h>

#define PHASE_RUN 4
#define LOOP_CONTEXT 4
#define IS_TRY 0x80

SCRIPT_READER(perl);

static uint64_t thread_interpreter;

static uint64_t get_specific(uint32_t key)
{
    (void)key;
    return model_get(thread_interpreter);
}

static uint64_t new_statement(const struct perl_layout *layout, uint64_t file, uint32_t line)
{
    uint64_t statement = model_alloc(64);
    model_put_number(statement + layout->statement_line, line, 4);
    model_put(statement + layout->statement_file, file);
    return statement;
}

// A hash, the size, the text, and a flag after its terminator.
static uint64_t new_name(const char *text, bool utf8)
{
    uint64_t name = model_alloc(WORD + strlen(text) + 2);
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

// A sub has its name itself, or in its glob.
static uint64_t new_sub(const struct perl_layout *layout, uint64_t name, bool in_glob)
{
    uint64_t sub = new_value(layout->sub_name, in_glob ? new_value(layout->glob_name, name) : name);
    model_put_number(model_get(sub) + layout->sub_flags, in_glob ? 0 : layout->named_flag, 4);
    return sub;
}

struct context {
    uint64_t flags, caller, sub;
};

static uint64_t new_stack(const struct perl_layout *layout, uint64_t previous, const struct context *contexts,
                          size_t count)
{
    uint64_t stack = model_alloc(48), context = model_alloc(count * layout->context_bytes);
    model_put(stack + layout->stack_contexts, context);
    model_put(stack + layout->stack_previous, previous);
    model_put_number(stack + layout->stack_top, count - 1, 4);
    model_put_number(stack + layout->stack_limit, 40, 4);
    for (size_t i = 0; i < count; i++, context += layout->context_bytes) {
        model_put(context, contexts[i].flags);
        model_put(context + layout->context_statement, contexts[i].caller);
        model_put(context + layout->context_sub, contexts[i].sub);
    }
    return stack;
}

// Two stacks of contexts, as in a sort block. The loop and the `eval {}` are no frames.
static uint64_t new_stacks(const struct perl_layout *layout)
{
    uint64_t script = model_text("main.pl"), hidden = new_statement(layout, script, 999);
    uint64_t latin = new_sub(layout, new_name("caf\xe9", false), true);
    const struct context outer[] = {
        {layout->sub_context, new_statement(layout, script, 30), latin},
        {LOOP_CONTEXT, hidden, 0},
        {layout->eval_context | IS_TRY, hidden, 0},
    };
    uint64_t utf8 = new_sub(layout, new_name("größe", true), false);
    uint64_t in_script = new_statement(layout, script, 7);
    const struct context inner[] = {
        {layout->eval_context, in_script, 0},
        {layout->sub_context, new_statement(layout, model_text("(eval 1)"), 1), utf8},
    };
    return new_stack(layout, new_stack(layout, 0, outer, COUNT_OF(outer)), inner, COUNT_OF(inner));
}

struct script_model perl_script_model(unsigned version)
{
    // It ends where the mapping does, so a reader that misses its terminator faults.
    static const char file[32] = "/srv/application/lib/MyCache.pm";
    struct script_model model = {.target = model_create((struct model_options){.library = "/lib/libperl.so"}),
                                 .reader = &reader};
    uint64_t size = version == 36 ? 3768 : 3776, interpreter = model_alloc(size);
    model_export("perl_construct", WORD);
    model_export("PL_thr_key", WORD);
    model_set(model_export("PL_version", WORD), version);
    model_set(model_export("PL_interp_size", WORD), size);
    model_put(model_export("PL_curinterp", WORD), interpreter);
    model_define("pthread_getspecific", (uint64_t)get_specific);
    script_model_plan(&model);
    struct perl_layout layout;
    memcpy(&layout, (const char *)model.facts + offsetof(struct perl_facts, layout), sizeof layout);
    model_put_bytes(MODEL_HEAP + PAGE_BYTES_MIN - sizeof file, file, sizeof file);
    model.frame = new_statement(&layout, MODEL_HEAP + PAGE_BYTES_MIN - sizeof file, 12);
    model_put(interpreter + layout.interpreter_statement, model.frame);
    model_put(interpreter + layout.interpreter_stack, new_stacks(&layout));
    model_put(model.state = interpreter + layout.interpreter_phase, PHASE_RUN);
    model_put(model.thread = thread_interpreter = model_alloc(WORD), interpreter);
    return model;
}
