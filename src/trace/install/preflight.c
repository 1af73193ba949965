#include "trace/install/preflight.h"

#include "inject/stop.h"
#include "inject/tracer.h"
#include "proc/access.h"
#include "trace/image.h"
#include "trace/install/other_entries.h"
#include "trace/install/region_mapping.h"

// A thread that is only seized runs on, and is let go when the job ends.
static bool seize(void *process, struct error *err)
{
    return tracer_seize(process_living_thread(process)) || access_explain(process, err);
}

bool preflight_ptrace(const struct process *process, struct error *err)
{
    return tracer_run(seize, (void *)process, err);
}

static bool check_filter(void *process, struct error *err)
{
    scoped_vec struct syscall_plan plan = {0};
    scoped_stop struct stop stop = {0};
    SCOPED(seccomp_deinit) struct seccomp seccomp = {0};
    install_plan(&plan);
    return stop_one(&stop, process, process_living_thread(process), err) &&
           seccomp_load(&seccomp, process, stop.threads.items[0].tid, false, err) &&
           seccomp_check(&seccomp, &plan, registers_pc(&stop.threads.items[0].regs), err);
}

bool preflight_seccomp(const struct process *process, struct error *err)
{
    scoped_free char *status = process_read_file(process, "status");
    if (!status_number(status, "Seccomp"))
        return true;
    return tracer_run(check_filter, (void *)process, err);
}

bool preflight_patches(const struct modules *modules, const allocator_list *allocators, struct error *err)
{
    scoped_vec entry_list entries = {0};
    vec_each (allocator, allocators)
        allocator_entries(allocator, &entries);
    if (!entries.count)
        return error_set(err,
                         "none was found: the program is static and stripped, or manages its own memory");
    system_entries(modules, &entries);
    SCOPED(image_deinit) struct image image = {0};
    return image_build(&image, modules, &entries, IMAGE_STATE, err);
}
