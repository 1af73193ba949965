#include "trace/install/region_mapping.h"

#include "base/page.h"
#include "trace/region_file.h"

#include <sys/mman.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)

void install_plan(struct syscall_plan *plan)
{
    remote_memory_plan(plan);
    vec_push(&plan->calls, SYSCALL(mmap, 0, page_bytes(), READ_WRITE, MAP_SHARED, 1000));
    vec_push(&plan->calls, SYSCALL(madvise, 0, page_bytes(), MADV_WIPEONFORK));
    vec_push(&plan->calls, SYSCALL(madvise, 0, page_bytes(), MADV_DONTDUMP));
    vec_push(&plan->calls, SYSCALL(madvise, 0, page_bytes(), MADV_DONTFORK));
}

bool install_must_unlock(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    return status_number(status, "VmLck") > 0;
}

bool install_map_region(struct remote *remote, const struct remote_file *file,
                        const struct region_layout *layout, uint64_t *address, uint64_t *family_address,
                        struct error *err)
{
    struct remote_map map = {.address = *address,
                             .size = layout->size,
                             .offset = region_offset(layout, 0),
                             .protection = READ_WRITE,
                             .flags = MAP_SHARED | (*address ? MAP_FIXED : 0),
                             .file = file,
                             .unlock = install_must_unlock(remote->access->process)};
    if (!remote_map(remote, &map, err) ||
        !remote_syscall(remote, SYSCALL(madvise, map.address, map.size, MADV_DONTDUMP), NULL, err))
        return false;
    *address = map.address;
    if (!family_address)
        return remote_syscall(remote, SYSCALL(madvise, map.address, map.size, MADV_DONTFORK), NULL, err);
    map.address = *family_address;
    map.flags = MAP_SHARED | (map.address ? MAP_FIXED : 0);
    map.size = sizeof(struct family);
    map.offset = 0;
    bool ok = remote_map(remote, &map, err);
    *family_address = map.address;
    return ok;
}
