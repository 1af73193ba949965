#include "trace/install/region_mapping.h"

#include "base/page.h"
#include "trace/region_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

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

static bool map_from_file(const struct image *image, uint64_t image_bytes, struct remote *remote,
                          const struct remote_file *file, struct error *err)
{
    if (pwrite(file->ours, image->file, image_file_bytes(image), 0) != (ssize_t)image_file_bytes(image))
        return error_errno(err, "cannot write the agent to a memfd");
    for (size_t i = image_bytes ? 0 : 1; i <= image->islands.count; i++) {
        struct remote_map map = {.address = i ? image->islands.items[i - 1] : image->base,
                                 .size = i ? ISLAND_BYTES : image_bytes,
                                 .offset = i ? IMAGE_CONFIG + (i - 1) * ISLAND_BYTES : 0,
                                 .protection = PROT_READ | PROT_EXEC,
                                 .flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE,
                                 .file = file};
        if (!remote_map(remote, &map, err))
            return errno == EEXIST ? error_again(err, "the mappings of pid %d keep changing",
                                                 remote->access->process->pid)
                                   : false;
    }
    return true;
}

bool install_map_code(const struct image *image, uint64_t image_bytes, struct remote *remote,
                      struct error *err)
{
    struct remote_file file;
    if (!remote_file_create(remote, CODE_SUFFIX, MAX(image_file_bytes(image), image_bytes), &file, err))
        return false;
    scoped_close int ours = file.ours;
    bool mapped = map_from_file(image, image_bytes, remote, &file, err);
    return remote_file_close(remote, &file, mapped ? err : ERROR_LOGGED) && mapped;
}
