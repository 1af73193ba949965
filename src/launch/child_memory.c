#include "launch/child_memory.h"

#include "base/memory.h"
#include "base/page.h"

#define LARGER_FACTOR 2
#define LARGER_MARGIN_BYTES (8 * MIB)

static const struct slot_type larger_slot = {.size = sizeof(uint64_t)};

void child_memory_look(struct child_memory *memory, const struct process *command,
                       const struct process_stat *stat)
{
    scoped_free char *status = process_read_file(command, "status");
    if (!status || !status_field(status, "VmHWM"))
        return;
    memory->seen_bytes = status_number(status, "VmHWM");
    memory->seen_faults = stat->faults;
    memory->own_bytes = MAX(memory->own_bytes, memory->seen_bytes);
}

uint64_t child_memory_end_program(struct child_memory *memory, const struct process_stat *stat)
{
    uint64_t faults = stat->faults - MIN(stat->faults, memory->seen_faults);
    memory->own_bytes = MAX(memory->own_bytes, memory->seen_bytes + faults * page_bytes());
    return faults;
}

// One fault can bring in a huge page or a run of file pages, so the bound alone is not trusted: the
// descendants must also have had more faults than those of the command's that we could not measure.
void child_memory_end(struct child_memory *memory, struct target *command, const struct process_stat *stat,
                      uint64_t highest_bytes)
{
    uint64_t unseen_faults = child_memory_end_program(memory, stat);
    uint64_t own_bytes = MAX(memory->own_bytes, (uint64_t)MAX(command->snapshot.stats.peak_bytes, 0));
    if (stat->child_faults > unseen_faults && highest_bytes > LARGER_FACTOR * own_bytes + LARGER_MARGIN_BYTES)
        *(uint64_t *)target_slot(command, &larger_slot) = highest_bytes;
}

uint64_t child_memory_larger_bytes(struct target *target)
{
    const uint64_t *bytes = target_slot_find(target, &larger_slot);
    return bytes ? *bytes : 0;
}
