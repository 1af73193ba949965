// A Go program's table of functions and lines (pclntab), which stripping leaves. It is read from the
// program's file, so none of it is faulted in.
#pragma once

#include "go/versions.h"
#include "symbols/frame.h"

struct go_functions {
    struct module *module;
    const struct go_layout *layout;
    uint64_t count;
    unsigned quantum; // the bytes in a unit of code
    // Addresses in the process.
    uint64_t names, units, files, values, entries; // the parts of the table
    uint64_t text, funcdata;                       // what offsets in it are relative to
};

// Fails with ERROR_AGAIN if the loader may not have relocated the program yet.
bool go_functions_find(struct go_functions *functions, struct module *module, const struct go_layout *layout,
                       struct error *err);
// The code of a function; empty if there is none of that name.
struct range go_function_named(const struct go_functions *functions, const char *name);
// The bytes of the file that are mapped at `address`; NULL unless it has all of them.
const void *go_file_bytes(const struct module *module, uint64_t address, size_t size);

// Appends the function that a return address lies in and, if `with_callers`, those that it was inlined into.
// The stacks of the runtime's profile have an address for each of those already. The text lasts as long as
// the module. False if it is no Go code.
bool go_frames_append(const struct go_functions *functions, uint64_t return_address, bool with_callers,
                      frame_list *frames);
