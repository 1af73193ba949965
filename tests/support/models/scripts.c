#include "scripts.h"

#include "runtime/runtime.h"
#include "runtime/scripts.h"

#include <string.h>

static uint64_t known_pages[KNOWN_PAGES];

void script_model_plan(struct script_model *model)
{
    struct script_plan plan = {0};
    struct target *target = model->target;
    runtimes_detect(&target->modules, &target->runtimes);
    if (!target_runtime(target)->scripts->plan(&target->modules, &plan, ERROR_LOGGED))
        abort();
    memcpy(model->facts, plan.facts, sizeof model->facts);
}

void script_model_deinit(struct script_model *model)
{
    model_destroy(&model->target);
}

// As in the agent, a page is known once it has been asked about.
static bool is_readable(uint64_t address)
{
    if (model_is_mapped(address))
        known_pages[known_page_index(address)] = address | 4095;
    return model_is_mapped(address);
}

struct script_stack script_model_walk(const struct script_model *model, bool named)
{
    struct script_stack stack = {0};
    struct script_walk walk = {.facts = model->facts,
                               .readable = is_readable,
                               .known_pages = memset(known_pages, 0, sizeof known_pages),
                               .named = named,
                               .collections = UINT64_MAX};
    memset(walk.own + 1, 0xa5, sizeof walk.own - sizeof *walk.own); // the agent clears only the first
    while (stack.count < (named ? SCRIPT_STACK_MAX : 1) && model->reader->next(&walk)) {
        stack.frames[stack.count].key = walk.key;
        model->reader->describe(&walk, &stack.frames[stack.count++].name);
    }
    stack.collections = walk.collections;
    stack.top_key = model->reader->top_frame_key(model->facts, known_pages);
    return stack;
}
