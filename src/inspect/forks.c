// --follow-forks: a target for each child that takes a seat, and no more than a few for those that have
// ended.
#include "base/progress.h"
#include "inspect/sum.h"
#include "proc/limits.h"
#include "trace/family.h"
#include "trace/thinning.h"

#define ENDED_KEPT 64

struct seating {
    bool listed[FAMILY_SEATS];
    bool warned;
};

static const struct extension forks;

static bool is_elder(const struct inspection *inspection, const struct target *target)
{
    vec_each (other, &inspection->targets)
        if ((*other)->elder == target)
            return true;
    return false;
}

// A child that we could never read looks ended to us, but keeps its seat while its pid is in use.
static bool may_still_count(const struct target *target)
{
    SCOPED(process_close) struct process process;
    return process_open(&process, target->snapshot.pid, &(struct error){0}) && !target->readable;
}

static void drop_oldest_ended(struct inspection *inspection)
{
    size_t ended = 0;
    vec_each (target, &inspection->targets)
        ended += (*target)->live && *(*target)->snapshot.ended;
    for (size_t i = 1; ended > ENDED_KEPT && i < inspection->targets.count; i++) {
        struct target *target = inspection->targets.items[i], *elder = target->elder;
        uint32_t seat = target->seat;
        if (!*target->snapshot.ended || is_elder(inspection, target))
            continue;
        bool vacant = elder && !may_still_count(target);
        sum_retire(target);
        if (vacant && target->trace)
            thinning_release(target->trace);
        inspection_drop(inspection, target);
        if (vacant) {
            family_free_seat(elder->trace, seat);
            ((struct seating *)*target_slot(elder, &forks))->listed[seat] = false;
        }
        ended--;
        i--;
    }
}

static void list_children(struct inspection *inspection, struct target *elder, const struct family *family)
{
    void **slot = target_slot(elder, &forks);
    struct seating *seating = *slot ?: (*slot = xcalloc(1, sizeof *seating));
    for (uint32_t seat = 1; seat < FAMILY_SEATS; seat++) {
        if (!family->pids[seat] || seating->listed[seat] || !family_is_seated(elder->trace, seat))
            continue;
        seating->listed[seat] = true;
        inspection_add(inspection,
                       target_create_child(elder, seat, family_find(elder->trace, seat, family->pids[seat])));
        drop_oldest_ended(inspection);
    }
    if (family->unseated && !seating->warned)
        progress_notice("some children of pid %d are not counted: %s", elder->snapshot.pid,
                        family->pids[FAMILY_SEATS - 1]
                            ? "there is room for 4,095 at a time"
                            : "their agents would take too large a share of its memory limit");
    else if (family->confined && !seating->warned)
        progress_notice(
            "some children of pid %d are not counted: its seccomp filter forbids getpid or remap_file_pages",
            elder->snapshot.pid);
    seating->warned |= family->unseated || family->confined;
}

static void discover(struct inspection *inspection)
{
    static struct family family;
    if (inspection->options.trace.follow_forks)
        drop_oldest_ended(inspection);
    for (size_t i = 0; i < inspection->targets.count; i++) {
        struct target *target = inspection->targets.items[i];
        if (target->trace && family_read(target->trace, &family))
            list_children(inspection, target, &family);
    }
}

// Each process takes half a dozen descriptors.
static void added(struct target *target)
{
    if (target->inspection->targets.count == 2)
        limits_allow_files(UINT64_MAX);
}

static void forget(struct target *target)
{
    free(*target_slot(target, &forks));
}

static const struct extension forks = {.discover = discover, .added = added, .forget = forget};
REGISTER(extensions, forks);
