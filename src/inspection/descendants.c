// --family: a target for each descendant of the first.
#include "inspection/inspection.h"

static bool is_target(const struct inspection *inspection, pid_t pid)
{
    vec_each (target, &inspection->targets)
        if ((*target)->snapshot.pid == pid)
            return true;
    return false;
}

static void discover(struct inspection *inspection)
{
    for (size_t i = 0; inspection->options.family && i < inspection->targets.count; i++) {
        scoped_vec pid_list children = {0};
        if (target_can(inspection->targets.items[i], TARGET_LIVE))
            process_children(&inspection->targets.items[i]->process, &children);
        vec_each (pid, &children)
            if (!is_target(inspection, *pid))
                inspection_attach(inspection, *pid, ERROR_LOGGED);
    }
}

static const struct extension descendants = {.stage = STAGE_TARGETS, .discover = discover};
REGISTER(extensions, descendants);
