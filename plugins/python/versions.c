// Which version and build a process runs.
#include "python/python.h"
#include "runtime/scripts.h"

// clang-format off
static const struct python_layout layouts[] = {
    {.minor = 11, .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 16,
     .thread_stack = 296, .thread_frame = 56, .cframe_frame = 8, .frame_code = 32,
     .frame_instruction = 56, .frame_previous = 48, .frame_owner = 69, .frame_locals = 72,
     .code_locals = 76, .code_stack = 68, .code_first_line = 72, .code_file = 112, .code_name = 128,
     .code_lines = 136, .code_first_traceable = 168, .code_instructions = 184, .ascii_bytes = 48,
     .compact_bytes = 72, .static_type_bytes = 408, .type_name = 864, .type_keys = 872,
     .gc_enabled = 660, .gc_young = 672, .gc_stats = 776,
     .interpreter_modules = 888, .frame_function = 0, .thread_id = 152, .generator_cleared = 4},
    {.minor = 12, .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 72,
     .thread_stack = 232, .thread_frame = 56, .cframe_frame = 0, .frame_code = 0,
     .frame_instruction = 56, .frame_previous = 8, .frame_owner = 70, .frame_locals = 72,
     .code_locals = 72, .code_stack = 64, .code_first_line = 68, .code_file = 112, .code_name = 128,
     .code_lines = 136, .code_first_traceable = 176, .code_instructions = 192, .ascii_bytes = 40,
     .compact_bytes = 56, .static_type_bytes = 416, .type_name = 872, .type_keys = 880,
     .gc_enabled = 124, .gc_young = 136, .gc_stats = 240,
     .interpreter_modules = 944, .frame_function = 16, .thread_id = 136, .generator_cleared = 4},
    {.minor = 13, .runtime_interpreters = 632, .interpreter_next = 7264,
     .interpreter_threads = 7344, .thread_stack = 232, .thread_frame = 72, .frame_code = 0,
     .frame_instruction = 56, .frame_previous = 8, .frame_owner = 70, .frame_locals = 72,
     .code_locals = 72, .code_stack = 64, .code_first_line = 68, .code_file = 112, .code_name = 128,
     .code_lines = 136, .code_first_traceable = 184, .code_instructions = 200, .ascii_bytes = 40,
     .compact_bytes = 56, .static_type_bytes = 416, .type_name = 872, .type_keys = 880,
     .gc_enabled = 7412, .gc_young = 7424, .gc_stats = 7528,
     .interpreter_modules = 7656, .frame_function = 16, .thread_id = 152, .generator_cleared = 4},
    {.minor = 14, .runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
     .thread_stack = 232, .thread_frame = 72, .frame_code = 0, .frame_instruction = 56,
     .frame_previous = 8, .frame_owner = 74, .frame_locals = 80, .code_locals = 72, .code_stack = 64,
     .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
     .code_first_traceable = 192, .code_instructions = 208, .ascii_bytes = 40, .compact_bytes = 56,
     .static_type_bytes = 416, .type_name = 872, .type_keys = 880,
     .gc_enabled = 7420, .gc_young = 7432, .gc_stats = 7528,
     .interpreter_modules = 7688, .frame_function = 16, .thread_id = 152, .generator_cleared = 4},
    {.minor = 15, .runtime_interpreters = 936, .interpreter_next = 7264, .interpreter_threads = 7336,
     .thread_stack = 256, .thread_frame = 72, .frame_code = 0, .frame_instruction = 56,
     .frame_previous = 8, .frame_owner = 74, .frame_locals = 80, .code_locals = 72, .code_stack = 64,
     .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
     .code_first_traceable = 192, .code_instructions = 208, .ascii_bytes = 40, .compact_bytes = 56,
     .static_type_bytes = 424, .type_name = 880, .type_keys = 888,
     .gc_enabled = 7400, .gc_young = 7408, .gc_stats = 7504,
     .interpreter_modules = 7592, .frame_function = 16, .thread_id = 176, .generator_cleared = 5},
};
// clang-format on

#define TYPE_IS_READY (1 << 12)
#define FINAL_RELEASE 0xf0
#define OLDEST_VERSION 0x030b01f0 // 3.11.0 clears a frame while it is still the current one

// A build that traces references has larger object headers, which moves this field.
static bool is_usual_build(const struct python *python)
{
    uint64_t size = 0;
    memory_read(&python->module->owner->memory,
                scripts_variable(python->module, "PyCode_Type") + TYPE_BASIC_SIZE, &size, sizeof size);
    return size == python->layout->code_instructions;
}

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "PyCode_Type", TYPE_FLAGS) & TYPE_IS_READY;
}

const struct interpreter_probe python_probe = {.symbol = "PyEval_EvalCode", .has_started = has_started};

bool python_recognise(struct modules *modules, struct python *python, struct error *err)
{
    uint32_t version = 0;
    *python = (struct python){.module = scripts_interpreter(modules, &python_probe)};
    if (!python->module ||
        !memory_read(&modules->memory, module_lookup(python->module, "Py_Version"), &version, sizeof version))
        return error_set(err, "this Python is older than 3.11, which is the first that we know");
    if (module_lookup(python->module, "_Py_DecRefShared"))
        return error_set(err,
                         "this Python has no GIL (and its objects, which bypass malloc, are not counted)");
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (version >> 16 == 0x300U + layouts[i].minor)
            python->layout = &layouts[i];
    if (!python->layout || version < OLDEST_VERSION || (version & 0xff) != FINAL_RELEASE ||
        !is_usual_build(python))
        return error_set(err, "this build of Python %u.%u.%u is not one that we know", version >> 24,
                         version >> 16 & 0xff, version >> 8 & 0xff);
    python->runtime = scripts_variable(python->module, "_PyRuntime");
    return true;
}
