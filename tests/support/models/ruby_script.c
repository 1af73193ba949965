// A Ruby thread. `state` is what rb_during_gc() returns.
//
// A thread that holds the VM's lock can trust its frames. But compiled code leaves a stale pc, an
// instruction's operand may be any number, names may hold any bytes, and from 3.3 a thread's context may have
// been freed.
#include "runtimes.h"
#include "scripts.h"

#include "arch/cpu.h"
#include "ruby/layout.h"

#include <string.h>

#define FRAMES 7
#define INSTRUCTIONS 8

enum { // what only this model's functions read
    BODY_PATH = 16,
    BODY_LABEL = 24,
    BODY_FIRST_LINE = 32,
    VM_HEAP = 16,
    HEAP_COLLECTIONS = 24,
};

SCRIPT_READER(ruby);

static uint64_t collecting, thread_context, thread_of_context;

// The reader passes two arguments to every function.
#define FUNCTION(type, name) \
    static type name(__attribute__((unused)) uint64_t code, __attribute__((unused)) uint64_t position)

FUNCTION(uint64_t, find_tls)
{
    return thread_context;
}

FUNCTION(int, has_lock)
{
    return model_get(thread_context) != 0;
}

FUNCTION(int, is_collecting)
{
    return (int)model_get(collecting);
}

// Like Ruby's, it crashes on a context that has been freed.
FUNCTION(uint64_t, this_thread)
{
    return model_get(model_get(model_get(thread_context) + thread_of_context) + THREAD_SELF);
}

FUNCTION(uint64_t, path_of)
{
    return model_get(model_get(code + CODE_BODY) + BODY_PATH);
}

FUNCTION(uint64_t, label_of)
{
    return model_get(model_get(code + CODE_BODY) + BODY_LABEL);
}

// Each word of the instructions is on a line of its own.
FUNCTION(int32_t, line_of)
{
    return (int32_t)(model_get(model_get(code + CODE_BODY) + BODY_FIRST_LINE) + position);
}

// As built with -mtls-dialect=gnu2, which one version stands for.
static void add_tls_descriptor(void)
{
    uint64_t descriptor = model_alloc(2 * WORD);
    model_put(descriptor + WORD, thread_context - cpu_thread_pointer());
    model_put_bytes(model_put_load(model_export("rb_thread_current", 48), "\x48\x8d\x05", descriptor),
                    "\xff\x10", 2);
}

// The plugin reads the code of two functions: for the way to the count of collections, and for the argument
// of __tls_get_addr().
static void add_vm(const struct ruby_layout *layout)
{
    static const uint8_t follow[] = {0x48, 0x8b, 0x40, VM_HEAP, 0x48, 0x8b, 0x40, HEAP_COLLECTIONS, 0xc3};
    uint64_t variable = model_alloc(WORD), vm = model_alloc(32), heap = model_alloc(32);
    model_set(variable, vm);
    model_set(vm + VM_HEAP, heap);
    model_put(heap + layout->heap_flags, 0);
    model_put(heap + HEAP_COLLECTIONS, 42);
    memcpy((void *)model_put_load(model_export("rb_gc_count", 16), "\x48\x8b\x05", variable), follow,
           sizeof follow);
    if (layout->version == 34)
        add_tls_descriptor();
    else
        model_put_load(model_export("rb_thread_current", 32), "\x66\x48\x8d\x3d", variable);
    model_put(model_export("rb_cRational", WORD), 1);
    model_define("__tls_get_addr", (uint64_t)find_tls);
    model_define("ruby_thread_has_gvl_p", (uint64_t)has_lock);
    model_define("rb_during_gc", (uint64_t)is_collecting);
    model_define("rb_iseq_path", (uint64_t)path_of);
    model_define("rb_iseq_label", (uint64_t)label_of);
    model_define("rb_iseq_line_no", (uint64_t)line_of);
}

static uint64_t new_string(const struct ruby_layout *layout, const char *text)
{
    uint64_t string = model_alloc(40), size = strlen(text);
    model_set(string + STRING_LENGTH, size);
    if (size > 15) {
        model_set(string, T_STRING | STRING_ON_HEAP);
        model_set(string + STRING_TEXT, model_text(text));
    } else {
        model_set(string, T_STRING | (layout->version <= 31 ? size * USER_FLAG(2) : 0));
        model_put_bytes(string + (layout->version <= 31 ? STRING_LENGTH : STRING_TEXT), text, size);
    }
    return string;
}

// Its pc is at word 4, past the instruction that runs.
static void fill_frame(const struct ruby_layout *layout, uint64_t frame, const char *path, const char *label,
                       int first_line)
{
    uint64_t code = model_alloc(40), body = model_alloc(40), instructions = model_alloc(INSTRUCTIONS * WORD);
    model_set(code, T_IMEMO | 7 * USER_FLAG(0));
    model_set(code + CODE_BODY, body);
    model_set_number(body + BODY_WORDS, INSTRUCTIONS, 4);
    model_set(body + BODY_INSTRUCTIONS, instructions);
    model_set(body + BODY_PATH, new_string(layout, path));
    model_set(body + BODY_LABEL, new_string(layout, label));
    model_put(body + BODY_FIRST_LINE, (uint64_t)first_line);
    model_put(instructions + 5 * WORD, 0);
    model_put(frame + FRAME_PC, instructions + 4 * WORD);
    model_set(frame + FRAME_CODE, code);
}

// From the innermost. The second is a C function's, the third is Ruby's own, and the last is a placeholder.
static uint64_t new_stack(const struct ruby_layout *layout)
{
    uint64_t size = layout->frame_bytes, stack = model_alloc(FRAMES * size);
    fill_frame(layout, stack, "/srv/application/lib/cache.rb", "store", 9);
    model_put(stack + size + FRAME_PC, 0);
    fill_frame(layout, stack + 2 * size, "<internal:array>", "each", 1);
    fill_frame(layout, stack + 3 * size, "café.rb", "block in load_everything", 100);
    fill_frame(layout, stack + 4 * size, "(eval)", "<main>", -20);
    fill_frame(layout, stack + 5 * size, "main.rb", "<main>", 1);
    fill_frame(layout, stack + 6 * size, "placeholder", "<main>", 1);
    return stack;
}

static void add_thread(struct script_model *model, const struct ruby_layout *layout)
{
    uint64_t context = model_alloc(64), thread = model_alloc(64), self = model_alloc(40);
    uint64_t native = model_alloc(96);
    void (*put_if_it_may_dangle)(uint64_t, uint64_t) = layout->version >= 33 ? model_put : model_set;
    model_set(context + CONTEXT_STACK, model->frame = new_stack(layout));
    model_set(context + CONTEXT_STACK_WORDS, FRAMES * layout->frame_bytes / WORD);
    model_set(context + CONTEXT_FRAME, model->frame);
    model_put_number(context + layout->context_blocked_interrupts, 0, 4);
    put_if_it_may_dangle(context + (thread_of_context = layout->context_thread), thread);
    model_set(thread + THREAD_SELF, self);
    model_set(thread + THREAD_NATIVE, native);
    model_set(thread + layout->thread_context, context);
    model_put(native + layout->native_id, cpu_thread_pointer());
    model_set(self + DATA_POINTER, thread);
    put_if_it_may_dangle(model->thread = thread_context, context);
}

struct script_model ruby_script_model(unsigned minor)
{
    struct ruby_base base = ruby_base_model(minor, false);
    struct script_model model = {.target = base.target, .reader = &reader};
    thread_context = model_alloc(WORD);
    add_vm(base.layout);
    script_model_plan(&model);
    // The model's own rb_thread_current() can be read, but not run.
    model.facts[offsetof(struct ruby_facts, this_thread) / WORD] = (uint64_t)this_thread;
    add_thread(&model, base.layout);
    model_put(model.state = collecting = model_alloc(WORD), false);
    return model;
}
