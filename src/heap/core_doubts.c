#include "heap/core_doubts.h"

#include "base/text.h"

#include <string.h>

#define BY_EPOLL "an epoll descriptor, whose data a core does not record"
#define BY_UNDUMPED "memory that gcore leaves out unannounced: a shared file, or what is marked MADV_DONTDUMP"

// gcore drops the mapping of a part of a block that is marked MADV_DONTDUMP.
static bool has_block_in_no_mapping(const struct maps *maps, const struct blocks *blocks)
{
    vec_each (mapping, &maps->list) {
        uint32_t block = blocks_count(blocks) ? blocks_find(blocks, mapping->end - 1) : NO_BLOCK;
        if (block != NO_BLOCK && blocks_range(blocks, block).end > mapping->end &&
            !maps_find(maps, mapping->end))
            return true;
    }
    return false;
}

// gcore does not tell whether a file that it leaves out was mapped for writing. Locales never are.
static bool may_lack_shared_file(const struct core *core)
{
    vec_each (mapping, &core->maps.list)
        if (mapping->inode && !range_find(&core->segments, mapping->start) && !mapping->shared &&
            !modules_at(core->modules, mapping->start) && !strstr(mapping->path, "/locale/") &&
            !strstr(mapping->path, "/gconv/") && !text_starts(mapping->path, REMOTE_PATH))
            return true;
    return false;
}

const char *core_unseen_holders(const struct core *core)
{
    bool undumped = core->from_gcore && (core_may_call(core, "madvise") || may_lack_shared_file(core));
    if (core_may_call(core, "epoll_ctl"))
        return undumped ? BY_EPOLL ", or by " BY_UNDUMPED : BY_EPOLL;
    return undumped ? BY_UNDUMPED : NULL;
}

bool core_lacks_pointers(const struct core *core, const struct heap *heap)
{
    return core_has_gaps(core) || heap->unfound_bytes || *heap->tear ||
           has_block_in_no_mapping(&core->maps, &heap->blocks);
}

void core_explain_unfound(const struct core *core, struct error *err)
{
    if (core && err->kind == ERROR_FAILED && (core->gaps.cut_bytes || core->gaps.no_private))
        error_set(err, "the allocator's records are not in what the core holds");
}

bool core_refuse_torn(const struct core *core, pid_t in_malloc, struct error *err)
{
    pid_t pid = core->process.pid;
    if (core_has_gaps(core))
        return error_wrap(err, "cannot walk the heap of pid %d: %s", pid, err->cause);
    if (in_malloc)
        return error_wrap(err, "the heap of pid %d is corrupt, or thread %d was changing it: %s", pid,
                          in_malloc, err->cause);
    return error_wrap(err, "the heap of pid %d is corrupt%s: %s", pid,
                      core->from_gcore ? ", or gcore left out a part that is marked MADV_DONTDUMP" : "",
                      err->cause);
}
