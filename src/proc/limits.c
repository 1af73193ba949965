#include "proc/limits.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

struct controller {
    const char *root, *limit, *usage, *reclaimable;
};

static const struct controller version1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                           "memory.usage_in_bytes", "\ntotal_inactive_file "};
static const struct controller version2 = {"/sys/fs/cgroup", "memory.max", "memory.current",
                                           "\ninactive_file "};

// The number after `label` in a cgroup's file, or `otherwise`.
static uint64_t read_value(const char *dir, const char *name, const char *label, uint64_t otherwise)
{
    scoped_free char *path = xasprintf("%s/%s", dir, name);
    scoped_free char *text = file_read_at(AT_FDCWD, path, MIB, NULL);
    const char *value = text ? strstr(text, label) : NULL;
    return value && isdigit((unsigned char)value[strlen(label)]) ? strtoull(value + strlen(label), NULL, 10)
                                                                 : otherwise;
}

static void narrow(struct memory_limit *nearest, const struct controller *controller, const char *group)
{
    scoped_free char *dir = xasprintf("%s%s", controller->root, group);
    while (text_starts(dir, controller->root)) {
        uint64_t limit = read_value(dir, controller->limit, "", UINT64_MAX);
        uint64_t used = read_value(dir, controller->usage, "", 0);
        uint64_t cache = read_value(dir, "memory.stat", controller->reclaimable, 0);
        used -= MIN(used, cache);
        if (limit - MIN(limit, used) < nearest->headroom_bytes)
            *nearest = (struct memory_limit){
                .limit_bytes = limit, .headroom_bytes = limit - MIN(limit, used), .cgroup = true};
        *strrchr(dir, '/') = '\0';
    }
}

struct memory_limit limits_memory(const struct process *process)
{
    scoped_free char *meminfo = file_read_at(AT_FDCWD, "/proc/meminfo", MIB, NULL);
    struct memory_limit nearest = {
        .limit_bytes = status_number(meminfo, "MemTotal"),
        .headroom_bytes = status_number(meminfo, "MemAvailable"),
    };
    scoped_free char *groups = process_read_file(process, "cgroup");
    for (char *rest = groups, *line; (line = strsep(&rest, "\n"));) {
        const char *memory = strstr(line, ":memory:");
        if (memory)
            narrow(&nearest, &version1, memory + strlen(":memory:"));
        else if (text_starts(line, "0::"))
            narrow(&nearest, &version2, line + strlen("0::"));
    }
    return nearest;
}

uint64_t limits_soft(const struct process *process, const char *name)
{
    scoped_free char *text = process_read_file(process, "limits");
    const char *line = text ? strstr(text, name) : NULL;
    char *end = NULL;
    uint64_t value = line ? strtoull(line + strlen(name), &end, 10) : 0;
    return line && end != line + strlen(name) ? value : UINT64_MAX;
}

void limits_allow_files(uint64_t count)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, count));
    setrlimit(RLIMIT_NOFILE, &limit);
}
