#include "proc/cgroup.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

struct controller {
    const char *file_system;
    long magic;
    const char *limit, *usage;
    const char *active_file, *inactive_file, *mapped_file, *dirty_file, *reclaimable_slab; // in memory.stat
};

static const struct controller version1 = {.file_system = "cgroup",
                                           .magic = CGROUP_SUPER_MAGIC,
                                           .limit = "memory.limit_in_bytes",
                                           .usage = "memory.usage_in_bytes",
                                           .active_file = "\ntotal_active_file ",
                                           .inactive_file = "\ntotal_inactive_file ",
                                           .mapped_file = "\ntotal_mapped_file ",
                                           .dirty_file = "\ntotal_dirty "};
static const struct controller version2 = {.file_system = "cgroup2",
                                           .magic = CGROUP2_SUPER_MAGIC,
                                           .limit = "memory.max",
                                           .usage = "memory.current",
                                           .active_file = "\nactive_file ",
                                           .inactive_file = "\ninactive_file ",
                                           .mapped_file = "\nfile_mapped ",
                                           .dirty_file = "\nfile_dirty ",
                                           .reclaimable_slab = "\nslab_reclaimable "};

static uint64_t number_after(const char *text, const char *label, uint64_t otherwise)
{
    const char *found = text && label ? strstr(text, label) : NULL;
    return found && isdigit((unsigned char)found[strlen(label)]) ? strtoull(found + strlen(label), NULL, 10)
                                                                 : otherwise;
}

static uint64_t read_number(int dir, const char *name, uint64_t otherwise)
{
    scoped_free char *text = file_read_at(dir, name, KIB, NULL);
    return number_after(text, "", otherwise);
}

// Dirty pages must be written first, and the code that is running has to stay.
static uint64_t droppable_bytes(const struct controller *controller, const char *stat, uint64_t limit_bytes)
{
    uint64_t cache = number_after(stat, controller->active_file, 0) +
                     number_after(stat, controller->inactive_file, 0) +
                     number_after(stat, controller->reclaimable_slab, 0);
    uint64_t needed = number_after(stat, controller->dirty_file, 0) / 2 +
                      MIN(number_after(stat, controller->mapped_file, 0), limit_bytes / 32);
    return cache - MIN(cache, needed);
}

// Version 1 also tells the lowest limit of the levels above, which `topmost` cannot see.
static void read_level(const struct controller *controller, int dir, bool topmost, uint64_t machine_bytes,
                       cgroup_levels *levels)
{
    struct stat info;
    uint64_t limit = read_number(dir, controller->limit, UINT64_MAX);
    bool may_inherit = topmost && controller == &version1 && faccessat(dir, "release_agent", F_OK, 0) != 0;
    if ((limit >= machine_bytes && !may_inherit) || fstat(dir, &info) != 0)
        return;
    scoped_free char *stat = file_read_at(dir, "memory.stat", MIB, NULL);
    limit = MIN(limit, may_inherit ? number_after(stat, "\nhierarchical_memory_limit ", limit) : limit);
    uint64_t used = read_number(dir, controller->usage, 0);
    if (limit < machine_bytes)
        vec_push(levels, (struct cgroup_level){.id = info.st_ino,
                                               .limit_bytes = limit,
                                               .used_bytes =
                                                   used - MIN(used, droppable_bytes(controller, stat, limit)),
                                               .kills_all = read_number(dir, "memory.oom.group", 0)});
}

static bool has_word(const char *list, const char *word)
{
    scoped_free char *padded = xasprintf(",%s,", list), *wanted = xasprintf(",%s,", word);
    return strstr(padded, wanted) != NULL;
}

// A line of mountinfo is "ID PARENT DEVICE ROOT POINT OPTIONS [TAGS] - TYPE SOURCE OPTIONS". The kernel
// spells ROOT, like `group`, from the reader's cgroup namespace. Gives the part of `group` below it, or NULL.
static const char *find_below_mount(char *line, const struct controller *controller, const char *group,
                                    const char **point)
{
    char *tail = strstr(line, " - "), *fields[5] = {0};
    if (!tail)
        return NULL;
    tail += strlen(" - ");
    const char *type = strsep(&tail, " "), *options = tail ? strchr(tail, ' ') : NULL;
    if (strcmp(type, controller->file_system) != 0 || !options ||
        (controller == &version1 && !has_word(options + 1, "memory")))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!fields[4])
        return NULL;
    *point = fields[4];
    const char *root = strcmp(fields[3], "/") == 0 ? "" : fields[3];
    const char *below = text_starts(group, root) ? group + strlen(root) : "..";
    bool inside = (*below == '/' || !*below) && !text_starts(below, "/../") && strcmp(below, "/..") != 0;
    return !inside ? NULL : strcmp(below, "/") == 0 ? "" : below;
}

static bool read_below_mount(const struct controller *controller, int root, const char *point,
                             const char *below, uint64_t machine_bytes, cgroup_levels *levels)
{
    scoped_free char *path = xasprintf("%s%s", point, below);
    for (bool first = true;; first = false) {
        struct statfs kind;
        scoped_close int dir = path_open_in_root(root, path);
        bool topmost = strlen(path) == strlen(point);
        if (dir >= 0 && fstatfs(dir, &kind) == 0 && kind.f_type == controller->magic)
            read_level(controller, dir, topmost, machine_bytes, levels);
        else if (first)
            return false;
        if (topmost)
            return true;
        *strrchr(path, '/') = '\0';
    }
}

// `viewer` is the /proc folder of the process through whose mounts we look.
static bool read_through(int viewer, const struct controller *controller, const char *group,
                         uint64_t machine_bytes, cgroup_levels *levels)
{
    scoped_free char *mounts = file_read_at(viewer, "mountinfo", GIB, NULL);
    scoped_close int root = openat(viewer, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        const char *point = NULL, *below = find_below_mount(line, controller, group, &point);
        if (below && read_below_mount(controller, root, point, below, machine_bytes, levels))
            return true;
    }
    return false;
}

// A line is "ID:CONTROLLERS:PATH". Memory belongs to version 2 unless a line of version 1 names it.
static const char *find_group(char *groups, const struct controller **controller)
{
    const char *found = NULL;
    *controller = &version2;
    for (char *line; (line = strsep(&groups, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (line && has_word(names, "memory")) {
            *controller = &version1;
            return line;
        }
        found = line && !*names ? line : found;
    }
    return found;
}

bool cgroup_read_levels(const struct process *process, uint64_t machine_bytes, cgroup_levels *levels)
{
    const struct controller *controller = NULL;
    scoped_free char *groups = process_read_file(process, "cgroup");
    const char *group = find_group(groups, &controller);
    scoped_close int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return !group || read_through(self, controller, group, machine_bytes, levels) ||
           read_through(process->dir, controller, group, machine_bytes, levels);
}
