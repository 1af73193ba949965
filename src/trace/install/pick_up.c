// Getting at the region of an agent that another inspector installed.
#include "base/page.h"
#include "base/pause.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "trace/allowance.h"
#include "trace/image.h"
#include "trace/install/install.h"
#include "trace/install/patching.h"
#include "trace/install/permits.h"
#include "trace/install/region_mapping.h"
#include "trace/layout.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define TIMEOUT_MS 2000
#define COPY_BYTES_A_MS (500 * KIB)
#define CHUNK_BYTES (256 * KIB)

struct copy {
    struct trace *trace;
    const struct agent_settings *settings;
};

// Reading a hole through the target would fill it, so this goes only as far as the agent has been.
static void copy_part(const struct trace *trace, uint64_t offset, uint64_t size)
{
    static const uint8_t zeros[PAGE_BYTES_MIN];
    scoped_free uint8_t *chunk = xcalloc(CHUNK_BYTES, 1);
    for (uint64_t end = offset + round_up(size, PAGE_BYTES_MIN); offset < end; offset += CHUNK_BYTES) {
        size_t got = memory_read_some(&trace->access.memory, trace->region_address + offset, chunk,
                                      MIN(CHUNK_BYTES, end - offset));
        for (size_t at = 0; at + PAGE_BYTES_MIN <= got; at += PAGE_BYTES_MIN)
            if (memcmp(chunk + at, zeros, PAGE_BYTES_MIN) != 0)
                region_write(&trace->region, offset + at, chunk + at, PAGE_BYTES_MIN);
    }
}

static void copy_contents(const struct trace *trace)
{
    copy_part(trace, 0, offsetof(struct region, names));
    struct region_usage usage = region_usage(&trace->region);
    const struct region_layout *layout = &trace->region.layout;
    // A family's budget was in its table, and nobody has paid for these pages.
    struct budget budget = region_read_budget(&trace->region);
    region_write_budget(&trace->region,
                        &(struct budget){.drawn = layout->fixed_bytes + REGION_BASE_BYTES + usage.drawn_bytes,
                                         .chosen_limit = budget.chosen_limit});
    if (usage.epochs)
        copy_part(trace, offsetof(struct region, epochs), REGION_EPOCHS * sizeof(struct epoch));
    struct region_part arrays[REGION_ARRAYS];
    region_used_arrays(&trace->region, arrays);
    for (size_t i = 0; i < REGION_ARRAYS; i++)
        copy_part(trace, arrays[i].offset, arrays[i].size);
}

// The process leaves its family, if it had one, and founds a new one.
static bool move_region(void *context, struct error *err)
{
    const struct copy *copy = context;
    struct trace *trace = copy->trace;
    const struct region_layout *layout = &copy->settings->layout;
    scoped_vec struct syscall_plan plan = {0};
    install_plan(&plan);
    scoped_stop struct stop stop = {0};
    scoped_remote struct remote remote = {0};
    struct remote_file file;
    uint64_t family_address = (uint64_t)copy->settings->family;
    if (!stop_all(&stop, trace->access.process, err) ||
        !remote_begin(&remote, &trace->access, &stop, permits_volunteer(&stop), &plan, err) ||
        !remote_close_strays(&remote, err) ||
        !remote_file_create(&remote, REGION_SUFFIX, region_offset(layout, trace->family ? FAMILY_SLOTS : 1),
                            &file, err))
        return false;
    bool ok = region_file_open(&trace->region, file.ours, region_offset(layout, 0), layout, err);
    if (ok)
        copy_contents(trace);
    ok = ok && install_map_region(&remote, &file, layout, &trace->region_address,
                                  trace->family ? &family_address : NULL, err);
    ok = remote_file_close(&remote, &file, ok ? err : ERROR_LOGGED) && ok;
    remote_end(&remote);
    trace->pause_ns = stop_release(&stop);
    return ok;
}

// For a moment there are two regions.
static bool check_room_for_copy(const struct trace *trace, struct error *err)
{
    const struct process *process = trace->access.process;
    struct region_usage usage = {0};
    memory_read(&trace->access.memory, trace->region_address + offsetof(struct region, usage), &usage,
                sizeof usage);
    scoped_free char *subject = xasprintf("to copy its agent's figures, pid %d", process->pid);
    return pause_check(subject, (double)usage.bytes / COPY_BYTES_A_MS, err) &&
           (usage.bytes <= limits_own_memory().headroom_bytes / 2 ||
            error_set(err, "there is no memory to copy the agent's figures into") ||
            error_remedy(err, "use sudo, or `meminspect detach %d`", process->pid));
}

bool install_pick_up(struct trace *trace, const struct installed_agent *installed, struct error *err)
{
    const struct process *process = trace->access.process;
    const struct agent_settings *settings = &installed->settings;
    const struct agent_mapping *ours =
        agent_mappings_at(&installed->agent_mappings, (uint64_t)settings->region);
    const struct agent_mapping *family =
        agent_mappings_at(&installed->agent_mappings, (uint64_t)settings->family);
    if (!layout_is_valid(&settings->layout, &settings->image) ||
        settings->image.size != installed->manifest->image_bytes || !ours ||
        ours->end - (uint64_t)settings->region != settings->layout.size || (settings->family && !family))
        return error_set(err, "the agent in pid %d is damaged", process->pid) ||
               error_remedy(err, "remove it with `meminspect detach %d`", process->pid);
    trace->image_base = installed->image_base;
    trace->image_layout = settings->image;
    trace->may_lock_all = allowance_may_lock_all(trace->modules);
    trace->region_address = (uint64_t)settings->region;
    trace->clock_base_ns = settings->clock_base_ns;
    trace->family = family != NULL;
    trace->picked_up = true;
    // Only a privileged user may reopen a mapping; anyone else moves the region into a new memfd.
    scoped_free char *link = xasprintf("map_files/%lx-%lx", ours->start, ours->end);
    int fd = process_open_file(process, link, REMOTE_OPEN_FLAGS);
    if (fd >= 0)
        return region_file_open(&trace->region, fd, ours->offset + (trace->region_address - ours->start),
                                &settings->layout, err);
    return check_room_for_copy(trace, err) &&
           tracer_retry(move_region, &(struct copy){.trace = trace, .settings = settings}, TIMEOUT_MS, err);
}
