#include "pages/group.h"

#include "base/page.h"
#include "base/progress.h"

#include <unistd.h>

static bool add_process(struct group *group, const struct process *process, struct error *err)
{
    group->exact = pagemap_shows_frames();
    scoped_inventory struct inventory inventory;
    if (!inventory_take(&inventory, process, INVENTORY_USAGE | (group->exact ? INVENTORY_PAGES : 0), err))
        return false;
    scoped_free char *status = process_read_file(process, "status");
    struct member member = {
        .pid = process->pid,
        .parent = (pid_t)status_number(status, "PPid"),
        .command = process_command(process),
        .page_table_bytes = status_number(status, "VmPTE"),
    };
    vec_each (mapping, &inventory.smaps.maps.list) {
        if (inventory_is_ours(&inventory, mapping))
            member.agent_bytes += smaps_usage(&inventory.smaps, mapping)->rss_bytes;
        else
            mapping_usage_add(&member.usage, smaps_usage(&inventory.smaps, mapping));
    }
    frame_set_add_inventory(&member.frames, &inventory);
    frame_set_add_inventory(&group->frames, &inventory);
    vec_push(&group->members, member);
    return true;
}

bool group_add(struct group *group, pid_t pid, struct error *err)
{
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    return group_find(group, pid) || (process_open(&process, pid, err) && add_process(group, &process, err));
}

// Depth first, so that each process is followed by its own children.
static void push_children(const struct process *process, pid_list *stack)
{
    scoped_vec pid_list children = {0};
    process_children(process, &children);
    while (children.count)
        vec_push(stack, children.items[--children.count]);
}

static void add_descendant(struct group *group, pid_t pid, pid_list *stack)
{
    struct error err;
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    if (pid == getpid() || group_find(group, pid) || !process_open(&process, pid, &err))
        return;
    struct process_stat stat;
    if (!add_process(group, &process, &err) && process_stat(&process, &stat) && stat.vsz_bytes)
        vec_push(&group->missing, xstrdup(error_text(&err).text));
    push_children(&process, stack);
}

bool group_add_tree(struct group *group, pid_t pid, struct error *err)
{
    SCOPED(process_close) struct process process;
    if (!process_open(&process, pid, err) || !add_process(group, &process, err))
        return false;
    scoped_vec pid_list stack = {0};
    push_children(&process, &stack);
    while (stack.count) {
        if (!progress_step("reading page tables", group->members.count, group->members.count + stack.count))
            return error_cancelled(err);
        add_descendant(group, stack.items[--stack.count], &stack);
    }
    return true;
}

void group_deinit(struct group *group)
{
    vec_each (member, &group->members) {
        free(member->command);
        frame_set_deinit(&member->frames);
    }
    vec_each (reason, &group->missing)
        free(*reason);
    vec_deinit(&group->members);
    vec_deinit(&group->missing);
    frame_set_deinit(&group->frames);
}

const struct member *group_find(const struct group *group, pid_t pid)
{
    vec_each (member, &group->members)
        if (member->pid == pid)
            return member;
    return NULL;
}

uint64_t group_total_bytes(const struct group *group)
{
    uint64_t pss_bytes = 0;
    vec_each (member, &group->members)
        pss_bytes += member->usage.pss_bytes;
    return group->exact ? group->frames.count * page_bytes() : pss_bytes;
}

static bool is_worker(const struct group *group, const struct member *member)
{
    vec_each (other, &group->members)
        if (other->parent == member->pid)
            return false;
    return true;
}

static int compare_bytes(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool group_worker_bytes(const struct group *group, uint64_t *bytes)
{
    scoped_vec VEC(uint64_t) costs = {0};
    vec_each (member, &group->members)
        if (is_worker(group, member))
            vec_push(&costs, member->usage.private_bytes + member->usage.hugetlb_private_bytes +
                                 member->page_table_bytes);
    if (group->members.count < 2 || !costs.count)
        return false;
    vec_sort(&costs, compare_bytes);
    *bytes = (costs.items[(costs.count - 1) / 2] + costs.items[costs.count / 2]) / 2;
    return true;
}
