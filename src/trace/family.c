#include "trace/family.h"

#include "trace/presence.h"

bool family_clean(const struct process *process, bool ignore_seccomp, enum removal *removal,
                  struct error *err)
{
    scoped_close int lock = trace_lock(process, err);
    struct modules modules;
    if (lock < 0 || !modules_init(&modules, process, err))
        return false;
    struct remote_access access;
    bool ok =
        remote_access_init(&access, &modules, ignore_seccomp, err) && trace_remove(&access, removal, err);
    remote_access_deinit(&access);
    modules_deinit(&modules);
    return ok;
}

static bool holds_agent(const struct process *process)
{
    scoped_maps struct maps maps;
    scoped_vec piece_list pieces = {0};
    if (maps_read(&maps, process, &(struct error){0}))
        pieces_find(&maps, &pieces);
    return pieces.count > 0;
}

size_t family_clean_descendants(const struct process *process, bool ignore_seccomp)
{
    scoped_vec pid_list children = {0};
    process_children(process, &children);
    size_t cleaned = 0;
    vec_each (pid, &children) {
        SCOPED(process_close) struct process child;
        struct error ignored;
        enum removal removal = REMOVAL_NOTHING;
        if (!process_open(&child, *pid, &ignored))
            continue;
        cleaned += holds_agent(&child) && family_clean(&child, ignore_seccomp, &removal, &ignored);
        cleaned += family_clean_descendants(&child, ignore_seccomp);
    }
    return cleaned;
}
