// Mapping a region into a target, for an install or a pick-up.
#pragma once

#include "agent/region.h"
#include "inject/remote_memory.h"
#include "trace/image.h"

// Maps a region from `file` at `*address`, or anywhere if that is 0, and keeps it from children and core
// dumps. With `family_address`, it also maps the family's table, and children inherit both.
bool install_map_region(struct remote *remote, const struct remote_file *file,
                        const struct region_layout *layout, uint64_t *address, uint64_t *family_address,
                        struct error *err);
// The calls of an install and a removal.
void install_plan(struct syscall_plan *plan);

// After mlockall(MCL_FUTURE) our first mapping has been locked, if nothing else has.
bool install_must_unlock(const struct process *process);
// Maps `image_bytes` of the image, read-only, and its islands; with 0, the islands alone.
bool install_map_code(const struct image *image, uint64_t image_bytes, struct remote *remote,
                      struct error *err);
