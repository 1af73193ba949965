#include "agent/fork.h"

#include "agent/budget.h"
#include "agent/os.h"
#include "agent/stacks/modules.h"

#include <asm/mman.h>
#include <asm/unistd.h>

static uint32_t take_child_slot(struct family *family, int32_t pid)
{
    for (uint32_t slot = 1; slot < FAMILY_SLOTS; slot++)
        if (!LOAD(family->pids[slot]) && SWAP_IF(family->pids[slot], 0, pid))
            return slot;
    return 0;
}

bool fork_settle(void)
{
    struct family *family = config.settings.family;
    if (!family || LOAD(state.settled) || !SWAP_IF(state.settled, 0, 1))
        return false;
    if (!(config.settings.permits & PERMIT_FOLLOW)) {
        ADD(family->confined, 1);
        ADD(REGION->usage.uncounted_children, 1); // the region is still our parent's
        return false;
    }
    struct region_control inherited = REGION->control;
    int32_t pid = (int32_t)cpu_syscall(__NR_getpid, 0, 0, 0, 0, 0, 0);
    uint32_t slot = budget_admit_child() ? take_child_slot(family, pid) : 0;
    // This call moves a shared mapping to another part of its file, and needs no descriptor.
    // Without MAP_NONBLOCK it would fault in every page.
    long page = (long)((sizeof *family + slot * LAYOUT.size) / PAGE_BYTES);
    if (!slot ||
        cpu_syscall(__NR_remap_file_pages, (long)REGION, (long)LAYOUT.size, 0, page, MAP_NONBLOCK, 0) != 0) {
        if (slot)
            STORE(family->pids[slot], 0);
        ADD(family->without_slot, 1);
        ADD(REGION->usage.uncounted_children, 1);
        return false;
    }
    REGION->control.depth = inherited.depth;
    REGION->control.sample_bytes = REGION->control.chosen_sample_bytes = inherited.chosen_sample_bytes;
    REGION->control.automatic = inherited.automatic;
    REGION->control.filtered = inherited.chosen_sample_bytes || inherited.automatic;
    config.settings.seed = mix(config.settings.seed + (uint64_t)pid);
    modules_publish();
    STORE(state.counting, config.settings.counting);
    return true;
}
