// CPython, as its plugin's files share it.
#pragma once

#include "inspection/target.h"
#include "python/layout.h"
#include "runtime/objects.h"
#include "runtime/scripts.h"

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

struct python {
    struct module *module; // the program, or libpython
    const struct python_layout *layout;
    uint64_t runtime; // the address of _PyRuntime
};

extern const struct interpreter_probe python_probe;
extern const struct script_stacks python_stacks;

// NULL for a version that we do not know.
const struct python_layout *python_layout_of(unsigned minor);
// Fails for a version or build whose layout we do not have.
bool python_recognise(struct modules *modules, struct python *python, struct error *err);

// The addresses of the tables behind PyObject_Malloc and PyMem_Malloc, left 0 if those only call malloc.
// False if something else has hooked them.
bool python_allocator_tables(const struct python *python, uint64_t tables[2]);

void python_read_collector(struct target *target, struct collector_state *state);

bool python_types(struct target *target, const struct types_request *request, struct type_list *list,
                  struct error *err);
bool python_read_graph(struct target *target, const struct graph_request *request, struct error *err);
object_lister python_fields;
// Where it keeps its small objects.
void python_find_pools(struct space *space, range_list *ranges);
