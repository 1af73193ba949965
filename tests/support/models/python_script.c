// A Python thread. `state` is what Py_IsInitialized() returns.
//
// Frames keep their code alive, so pointers and lengths are trusted. But a program can give a code object any
// names, first line and line table, and a frame can be caught at any instruction and with any owner.
#include "runtimes.h"
#include "scripts.h"

#include <string.h>

#define OWNED_BY_THREAD 0
#define OWNED_BY_GENERATOR 1
#define OWNED_BY_C_STACK 3
#define ENTRY(form, instructions) (0x80 | (form) << 3 | ((instructions)-1))

SCRIPT_READER(python);

static uint64_t initialized, thread_state;

static int is_initialized(void)
{
    return (int)model_get(initialized);
}

static uint64_t this_thread(void)
{
    return model_get(thread_state);
}

// `form` is some of STRING_COMPACT and STRING_ASCII. It has no hash yet.
static uint64_t new_string(const struct python_layout *layout, const void *text, size_t length,
                           unsigned width, unsigned form)
{
    uint64_t offset = python_text_offset(layout, form), size = length * width;
    uint64_t string = model_alloc(offset + WORD + size), characters = string + offset;
    model_set(string + OBJECT_SIZE, length);
    model_set(string + STRING_HASH, UINT64_MAX);
    model_set(string + STRING_STATE, form | width << 2);
    if (!(form & STRING_COMPACT))
        model_set(string + offset, characters += WORD);
    model_put_bytes(characters, text, size);
    return string;
}

#define STRING(layout, text, form) new_string(layout, text, COUNT_OF(text) - 1, sizeof *(text), form)
#define ASCII(layout, text) STRING(layout, text, STRING_COMPACT | STRING_ASCII)

static uint64_t new_line_table(void)
{
    // clang-format off
    static const uint8_t entries[] = {
        ENTRY(10, 2), 0, 4,       // instructions 0 and 1 are on the first line
        ENTRY(11, 3), 4, 9,       // 2 to 4 on the next
        ENTRY(13, 1), 0x48, 0x03, // 5 is 100 lines further on
        ENTRY(15, 1),             // 6 has no line
        ENTRY(14, 4), 7, 0, 1, 5, // 7 to 10 are 3 lines back
    };
    // clang-format on
    uint64_t table = model_alloc(BYTES_TEXT + sizeof entries);
    model_set(table + OBJECT_SIZE, sizeof entries);
    model_set(table + BYTES_HASH, UINT64_MAX);
    model_put_bytes(table + BYTES_TEXT, entries, sizeof entries);
    return table;
}

// It starts on line 10, and instruction 0 is still part of the call.
static uint64_t new_code(const struct python_base *base, uint64_t file, uint64_t name)
{
    const struct python_layout *layout = base->layout;
    uint64_t code = model_alloc(layout->code_bytes + 32);
    model_set(code + OBJECT_TYPE, base->code_type);
    model_put_number(code + layout->code_first_line, 10, 4);
    model_put_number(code + layout->code_first_traceable, 1, 4);
    model_set(code + layout->code_file, file);
    model_set(code + layout->code_name, name);
    model_set(code + layout->code_lines, new_line_table());
    return code;
}

static void push_frame(struct script_model *model, const struct python_layout *layout, uint64_t code,
                       uint64_t position, unsigned owner)
{
    uint64_t frame = model_alloc(layout->frame_locals);
    uint64_t instruction = code + layout->code_bytes + 2 * position;
    model_set(frame + layout->frame_code, code | (layout->minor >= 14));
    model_set(frame + layout->frame_previous, model->frame);
    model_set(frame + layout->frame_instruction, instruction);
    model_put_number(frame + layout->frame_instruction, instruction, 2);
    model_put_number(frame + layout->frame_owner, owner, 1);
    model->frame = frame;
}

// From the outermost. The second to the fourth are not to be shown.
static void push_frames(struct script_model *model, const struct python_base *base)
{
    const struct python_layout *layout = base->layout;
    uint64_t module = new_code(base, ASCII(layout, "main.py"), ASCII(layout, "<module>"));
    push_frame(model, layout, module, 8, OWNED_BY_THREAD);
    push_frame(model, layout, module, 3, OWNED_BY_C_STACK);
    push_frame(model, layout, module, 0, OWNED_BY_THREAD);
    push_frame(model, layout, ASCII(layout, "no code"), 3, OWNED_BY_THREAD);
    uint64_t file = STRING(layout, u"bad\xdcff/λ.py", STRING_COMPACT);
    push_frame(model, layout, new_code(base, file, STRING(layout, U"𝑓", 0)), 0, OWNED_BY_GENERATOR);
    file = STRING(layout, "caf\xe9.py", STRING_COMPACT);
    push_frame(model, layout, new_code(base, file, ASCII(layout, "load")), 5, OWNED_BY_THREAD);
    file = ASCII(layout, "/srv/application/lib/storage/cache.py");
    push_frame(model, layout, new_code(base, file, ASCII(layout, "Cache.store")), 4, OWNED_BY_THREAD);
}

struct script_model python_script_model(unsigned minor)
{
    struct python_base base = python_base_model(minor, false);
    struct script_model model = {.target = base.target, .reader = &reader};
    model_define("Py_IsInitialized", (uint64_t)is_initialized);
    model_define("PyGILState_GetThisThreadState", (uint64_t)this_thread);
    script_model_plan(&model);
    push_frames(&model, &base);
    uint64_t thread = model_alloc(128), c_frame = model_alloc(16);
    model_set(c_frame + base.layout->cframe_frame, model.frame);
    model_set(thread + base.layout->thread_frame, minor < 13 ? c_frame : model.frame);
    model_set(model.thread = thread_state = model_alloc(WORD), thread);
    model_put(model.state = initialized = model_alloc(WORD), true);
    return model;
}
