#include "base/file.h"
#include "python/python.h"
#include "runtime/collector_code.h"
#include "runtime/scripts.h"

EMBED_FILE(python_reader, BUILD_DIR "/python-reader.bin");

static bool make_plan(struct modules *modules, struct script_plan *plan, struct error *err)
{
    struct python python;
    if (!python_recognise(modules, &python, err) || !python.layout)
        return false;
    struct python_facts facts = {
        .layout = *python.layout,
        .is_initialized = module_lookup(python.module, "Py_IsInitialized"),
        .this_thread = module_lookup(python.module, "PyGILState_GetThisThreadState"),
        .code_type = scripts_variable(python.module, "PyCode_Type"),
    };
    if (!facts.is_initialized || !facts.this_thread)
        return error_set(err, "this Python does not export the functions that we need");
    *plan = (struct script_plan){.reader = python_reader,
                                 .reader_end = python_reader_end,
                                 .is_running = facts.is_initialized,
                                 .evaluator = PYTHON_EVALUATOR,
                                 .small_bytes = 512,
                                 .arena_bytes = python.layout->minor < 10 ? 256 * KIB : MIB};
    script_plan_set_facts(plan, facts);
    if (!python_allocator_tables(&python, plan->tables))
        snprintf(
            plan->note, sizeof plan->note,
            "Python's allocator is hooked already (by tracemalloc, -X dev or a profiler), so objects of up "
            "to 512 bytes are seen only as the arenas that hold them");
    return true;
}

static const struct runtime python = {
    .name = "python",
    .only_reads = true,
    .objects = &(const struct object_source){.name = "Python",
                                             .languages = "python",
                                             .types = python_types,
                                             .read_graph = python_read_graph,
                                             .reads_running = true,
                                             .fields = python_fields},
    .scripts =
        &(const struct script_source){.probe = &python_probe, .plan = make_plan, .stacks = &python_stacks},
    .read_collector = python_read_collector,
    .find_heap = python_find_pools,
    .private_allocator =
        "PyMem_RawMalloc", // from 3.13 a mimalloc, which it reaches, if at all, through its tables
};
REGISTER(runtimes, python);

// A collection first looks whether gc.DEBUG_STATS is set.
static const struct collector_signature collector = {
    .runtime = &python,
    .message = "gc: collecting generation %d",
    .evaluators = (const char *const[]){"_PyEval_EvalFrameDefault", NULL},
};
REGISTER(collector_signatures, collector);
