// Which version and build a process runs.
#include "python/python.h"

#include <string.h>

#define TYPE_IS_READY (1 << 12)
#define FINAL_RELEASE 0xf0
#define UNSAFE_VERSION 0x030b00f0 // 3.11.0 clears a frame while it is still the current one
#define MEMBERS_MAX 32
#define MEMBER_NAME_MAX 32

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "PyCode_Type", TYPE_FLAGS) & TYPE_IS_READY;
}

const struct interpreter_probe python_probe = {.symbol = "PyEval_EvalCode", .has_started = has_started};

// A build that traces references has larger object headers, which moves this field.
static bool has_size(const struct python *python, const char *type, uint64_t bytes)
{
    return scripts_read_variable(python->module, type, TYPE_BASIC_SIZE) == bytes;
}

static bool declares(const struct python *python, const char *type, const char *name, uint64_t offset)
{
    const struct memory *memory = &python->module->owner->memory;
    uint64_t table = scripts_read_variable(python->module, type, TYPE_MEMBERS);
    struct declared_member member;
    for (size_t i = 0; i < MEMBERS_MAX &&
                       memory_read(memory, table + i * sizeof member, &member, sizeof member) && member.name;
         i++) {
        scoped_free char *found =
            member.offset == offset ? memory_read_string(memory, member.name, MEMBER_NAME_MAX) : NULL;
        if (found && strcmp(found, name) == 0)
            return true;
    }
    return false;
}

// The interpreter's own types tell their sizes, and where many of their fields are.
static bool confirms_old_layout(const struct python *python)
{
    const struct python_layout *layout = python->layout;
    const struct {
        const char *type, *name;
        uint64_t offset;
    } fields[] = {
        {"PyFrame_Type", "f_back", layout->frame_previous},
        {"PyFrame_Type", "f_code", layout->frame_code},
        {"PyFrame_Type", "f_globals", layout->frame_globals},
        {"PyCode_Type", "co_stacksize", layout->code_stack},
        {"PyCode_Type", "co_firstlineno", layout->code_first_line},
        {"PyCode_Type", "co_filename", layout->code_file},
        {"PyCode_Type", "co_name", layout->code_name},
        {"PyCode_Type", layout->minor < 10 ? "co_lnotab" : "co_linetable", layout->code_lines},
        {"PyCode_Type", "co_varnames", layout->code_local_names},
        {"PyCode_Type", "co_freevars", layout->code_free_names},
        {"PyCode_Type", "co_cellvars", layout->code_cell_names},
        {"PyFunction_Type", "__globals__", layout->function_globals},
        {"PyFunction_Type", "__closure__", layout->function_closure},
        {"PyFunction_Type", "__module__", layout->function_module},
        {"PyGen_Type", "gi_frame", GENERATOR_FRAME},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!declares(python, fields[i].type, fields[i].name, fields[i].offset))
            return false;
    return has_size(python, "PyCode_Type", layout->code_bytes) &&
           has_size(python, "PyFrame_Type", layout->frame_locals + WORD);
}

// Before 3.11 no constant has the version, so it is told by a function that came with it.
static bool recognise_old(struct python *python, struct error *err)
{
    unsigned minor = module_lookup(python->module, "Py_NewRef")                   ? 10
                     : module_lookup(python->module, "PyFrame_GetCode")           ? 9
                     : module_lookup(python->module, "PyCode_NewWithPosOnlyArgs") ? 8
                                                                                  : 0;
    python->layout = python_layout_of(minor);
    if (!python->layout)
        return error_set(err, "this Python is older than 3.8, which is the first that we know");
    return confirms_old_layout(python) ||
           error_set(err, "this build of Python 3.%u is not one that we know", minor);
}

static bool recognise_version(struct python *python, uint32_t version, struct error *err)
{
    if (module_lookup(python->module, "_Py_DecRefShared"))
        return error_set(err,
                         "this Python has no GIL (and its objects, which bypass malloc, are not counted)");
    python->layout = python_layout_of((version >> 16) - 0x300);
    if (!python->layout || version <= UNSAFE_VERSION || (version & 0xff) != FINAL_RELEASE ||
        !has_size(python, "PyCode_Type", python->layout->code_bytes))
        return error_set(err, "this build of Python %u.%u.%u is not one that we know", version >> 24,
                         version >> 16 & 0xff, version >> 8 & 0xff);
    return true;
}

bool python_recognise(struct modules *modules, struct python *python, struct error *err)
{
    uint32_t version = 0;
    *python = (struct python){.module = scripts_interpreter(modules, &python_probe)};
    if (!python->module)
        return error_set(err, "the Python interpreter is no longer loaded");
    python->runtime = scripts_variable(python->module, "_PyRuntime");
    return memory_read(&modules->memory, module_lookup(python->module, "Py_Version"), &version,
                       sizeof version)
               ? recognise_version(python, version, err)
               : recognise_old(python, err);
}
