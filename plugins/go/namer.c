// Names the Go frames of native stacks, in a stripped program too.
#include "go/functions.h"
#include "symbols/symbolizer.h"

#include <string.h>

// Finding the table takes a search, so that of the latest program is kept. Its addresses hold for any module
// of the same file at the same place.
static struct {
    struct go_functions functions;
    uint64_t start, inode;
    struct timespec modified;
    bool found;
} latest;

static const struct go_functions *functions_of(struct module *module)
{
    if (!latest.found || latest.start != module->start || latest.inode != module->inode ||
        memcmp(&latest.modified, &module->modified, sizeof latest.modified) != 0) {
        const struct go_layout *layout = go_layout_of(module, ERROR_LOGGED);
        latest.found = layout && go_functions_find(&latest.functions, module, layout, ERROR_LOGGED);
        latest.start = module->start;
        latest.inode = module->inode;
        latest.modified = module->modified;
    }
    latest.functions.module = module;
    return latest.found ? &latest.functions : NULL;
}

static void name(struct module *module, uint64_t return_address, frame_list *frames)
{
    const struct go_functions *functions =
        module->owner && module == go_module(module->owner) ? functions_of(module) : NULL;
    if (!functions || !go_frames_append(functions, return_address, true, frames))
        return;
    vec_each (frame, frames) {
        frame->function = frame->function ? xstrdup(frame->function) : NULL;
        frame->file = frame->file ? xstrdup(frame->file) : NULL;
    }
}

static const struct code_namer go_namer = {.name = name};
REGISTER(code_namers, go_namer);
