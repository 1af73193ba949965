// Names addresses, and remembers the answers.
#pragma once

#include "base/map.h"
#include "base/registry.h"
#include "memory/module.h"
#include "symbols/frame.h"

#include <regex.h>

// Names code that has no symbols of the usual kind.
struct code_namer {
    // Appends frames with new strings, innermost first; nothing if the code is not its own.
    void (*name)(struct module *module, uint64_t return_address, frame_list *frames);
};

REGISTRY(code_namers, struct code_namer);

// Zero-initialise before use.
struct symbolizer {
    struct perf_map *perf_map; // names code outside any file; or NULL. The symbolizer owns it
    const regex_t *skip;       // more wrappers, or NULL
    struct map known;
    struct map build_ids; // as text, by their hash
};

// Appends the frames of a return address, more than one where calls were inlined; for the address of an
// instruction itself, pass that plus 1. `module` may be NULL. The strings last until symbolizer_deinit().
void symbolizer_append(struct symbolizer *symbolizer, struct module *module, uint64_t return_address,
                       frame_list *frames);
void symbolizer_deinit(struct symbolizer *symbolizer);
