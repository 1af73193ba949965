// --family: a target for each descendant of the first. A child that is forked from a traced process brings
// the agent with it (forks.c); any other gets one of its own here, one process at a time.
#include "base/clock.h"
#include "base/progress.h"
#include "inspection/headroom.h"
#include "inspection/live_target.h"
#include "trace/lifecycle/family.h"

#include <string.h>
#include <unistd.h>

#define MEMBERS_MAX 1024
#define SETTLED_MS 1000 // a program that is started later is left alone for this long, as most end sooner
#define SEARCH_EVERY_MS 250

struct family_search {
    struct map
        met; // when each process was first seen, by process_key(); DONE once it needs no more looking at
    uint64_t next_ms;
    bool begun, warned;
};

#define DONE UINTPTR_MAX

static void deinit_search(void *slot)
{
    map_deinit(&((struct family_search *)slot)->met);
}

static const struct slot_type search_slot = {.size = sizeof(struct family_search), .deinit = deinit_search};

// It changes with a new process of the same pid, and with a new program in the same process.
static uint64_t process_key(const struct process *process)
{
    struct process_stat stat = {0};
    process_stat(process, &stat);
    uint64_t parts[] = {(uint64_t)process->pid, stat.start_ticks, stat.stack_start};
    return map_hash(0, parts, sizeof parts);
}

static bool is_target(const struct inspection *inspection, pid_t pid)
{
    vec_each (target, &inspection->targets)
        if ((*target)->snapshot.pid == pid && target_is_running(*target))
            return true;
    return false;
}

// It will take a slot at its first allocation, if it has not yet.
static bool has_inherited_agent(const struct inspection *inspection, const struct process *process)
{
    SCOPED(map_deinit) struct map ours = {0}, theirs = {0};
    family_read_identity(process, &theirs);
    vec_each (target, &inspection->targets)
        if ((*target)->trace && (*target)->trace->family)
            family_add_identity((*target)->trace, &ours);
    map_each (entry, &theirs)
        if (map_get(&ours, entry->key))
            return true;
    return false;
}

// Every process is a descendant of init, but another cgroup means another service.
static bool is_of_another_service(const struct process *first, const struct process *process)
{
    scoped_free char *ours = first->pid == 1 ? process_read_file(first, "cgroup") : NULL;
    scoped_free char *theirs = ours ? process_read_file(process, "cgroup") : NULL;
    return theirs && strcmp(ours, theirs) != 0;
}

static void attach(struct inspection *inspection, const struct process *process, struct family_search *search)
{
    struct error refusal;
    bool admitted = inspection->options.no_inject || headroom_admits(inspection, process, &refusal);
    struct target *target =
        admitted ? live_target_create(&inspection->options, process->pid, ERROR_LOGGED)
                 : live_target_create_untraced(&inspection->options, process->pid, &refusal, ERROR_LOGGED);
    if (target)
        inspection_add(inspection, target);
    if (!admitted && !search->warned)
        progress_notice("some processes are not traced: %s", error_text(&refusal).text);
    search->warned |= !admitted;
}

static void consider(struct inspection *inspection, const struct process *process,
                     struct family_search *search, struct map *met)
{
    uint64_t key = process_key(process), since_ms = (uintptr_t)map_get(&search->met, key) ?: clock_now_ms();
    if (since_ms != DONE && is_target(inspection, process->pid)) {
        since_ms = DONE;
    } else if (since_ms != DONE && (!search->begun || clock_now_ms() - since_ms >= SETTLED_MS) &&
               (inspection->options.no_inject || !has_inherited_agent(inspection, process)) &&
               progress_step("attaching to its family", inspection->targets.count, 0)) {
        attach(inspection, process, search);
        since_ms = DONE;
    }
    map_put(met, key, (void *)(uintptr_t)since_ms);
}

static size_t count_running(const struct inspection *inspection)
{
    size_t count = 0;
    vec_each (target, &inspection->targets)
        count += !*(*target)->snapshot.ended;
    return count;
}

static void search_family(struct inspection *inspection, struct family_search *search)
{
    const struct process *first = &inspection->targets.items[0]->process;
    scoped_vec pid_list pids = {0};
    struct map met = {0}, visited = {0};
    vec_each (target, &inspection->targets) // an orphan's children are still the family's
        if (target_is_running(*target))
            vec_push(&pids, (*target)->snapshot.pid);
    for (size_t i = 0; i < pids.count; i++) {
        SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
        if (map_get(&visited, (uint64_t)pids.items[i]) || pids.items[i] == getpid() ||
            !process_open(&process, pids.items[i], ERROR_LOGGED) || is_of_another_service(first, &process))
            continue;
        map_put(&visited, (uint64_t)process.pid, &visited);
        if (count_running(inspection) < MEMBERS_MAX) {
            consider(inspection, &process, search, &met);
        } else if (!search->warned) {
            progress_notice("only the first %d processes of the family are followed", MEMBERS_MAX);
            search->warned = true;
        }
        process_children(&process, &pids);
    }
    map_deinit(&visited);
    map_deinit(&search->met);
    search->met = met;
}

static void discover(struct inspection *inspection)
{
    if (!inspection->options.family || !inspection->targets.count ||
        !target_can(inspection->targets.items[0], TARGET_LIVE))
        return;
    struct family_search *search = target_slot(inspection->targets.items[0], &search_slot);
    if (clock_now_ms() < search->next_ms)
        return;
    search_family(inspection, search);
    search->begun = true;
    search->next_ms = clock_now_ms() + SEARCH_EVERY_MS;
}

static const struct extension descendants = {.stage = STAGE_TARGETS, .discover = discover};
REGISTER(extensions, descendants);
