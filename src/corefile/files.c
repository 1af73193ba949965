// Finding the programs and libraries of a core. Its paths are untrusted, and may be from another machine.
#include "corefile/parts.h"

#include "base/file.h"
#include "base/text.h"
#include "memory/file_places.h"
#include "symbols/debuginfod.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

// The kernel's own files pass for regular ones, but reading them can block, or look into a live process.
static int open_on_disk(const char *path)
{
    struct statfs system;
    scoped_close int found = *path == '/' ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (fstatfs(found, &system) != 0 || system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
        system.f_type == TRACEFS_MAGIC || system.f_type == DEBUGFS_MAGIC)
        return -1;
    return file_reopen_regular(found);
}

// Without a build ID only the headers can be compared, and a small change leaves those as they were.
static bool may_be_replacement(const struct core *core, const struct file_search *search, int fd)
{
    struct stat info;
    if (search->build_id || fstat(fd, &info) != 0)
        return false;
    return (search->mapping && search->mapping->deleted) ||
           (COMPARE(info.st_mtim.tv_sec, core->info.st_mtim.tv_sec)
                ?: COMPARE(info.st_mtim.tv_nsec, core->info.st_mtim.tv_nsec)) > 0;
}

static bool offer_own_path(const struct core *core, const struct file_search *search)
{
    int fd = open_on_disk(search->path);
    if (!may_be_replacement(core, search, fd))
        return search->offer(search, fd);
    cleanup_close(&fd);
    return false;
}

bool core_find_file(const struct core *core, const struct file_search *search)
{
    if (file_places_offer(search) || offer_own_path(core, search))
        return true;
    return search->build_id && search->mapping &&
           search->offer(search,
                         debuginfod_fetch("executable", search->build_id, text_basename(search->path)));
}
