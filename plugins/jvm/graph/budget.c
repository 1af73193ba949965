#include "jvm/graph/budget.h"

#include "base/pause.h"
#include "graph/graph.h"
#include "jvm/pause.h"
#include "jvm/types.h"
#include "proc/own_memory.h"
#include "trace/allowance.h"

#define OBJECT_BYTES_LEAST 24 // on average, in a heap of small objects

// For each object. A walk's time includes restoring the objects' headers, which cannot be cut short.
#define UNTAGGED_NS 400
#define TAGGED_NS 1500
#define RESTORE_NS 50
#define UNTAGGED_BYTES 8 // the VM's stack of objects to visit
#define TAG_BYTES 80
#define LOG_BYTES 24
#define OWN_BYTES 128 // in the inspector

// For each class, with its names and what its fields hold. No walk can do without these.
#define CLASS_TAGS 4
#define CLASS_LOG_BYTES 1024

#define WALK_SHARE 0.9 // of the limit; the VM needs some to stop its threads
#define TAGS_LEAST 16384
#define SPARE_TAGS_MAX 65536U

struct plan {
    const struct process *process;
    uint64_t classes, objects;
    uint64_t tags; // that the budget allows, beside those of the classes
};

static double tagged_ms(uint64_t objects)
{
    return (double)objects * TAGGED_NS / 1e6;
}

static double untagged_ms(uint64_t objects)
{
    return (double)objects * UNTAGGED_NS / 1e6;
}

static uint64_t log_bytes(const struct plan *plan)
{
    return plan->classes * CLASS_LOG_BYTES + plan->tags * LOG_BYTES;
}

static bool check_room(const struct plan *plan, struct error *err)
{
    uint64_t bytes = plan->objects * UNTAGGED_BYTES + (plan->classes * CLASS_TAGS + plan->tags) * TAG_BYTES +
                     log_bytes(plan);
    return allowance_check_room(plan->process, bytes, bytes, "this walk", err);
}

// The inspector may share the VM's limit, and needs its part while the tags are there.
static struct plan make_plan(const struct jvm *jvm, uint64_t objects)
{
    const struct target *target = jvm->target;
    struct memory_limit limit = limits_memory(&target->process);
    uint64_t bytes = allowance_bytes(&limit, 0, target->options->trace.memory_limit, false);
    struct plan plan = {.process = &target->process,
                        .classes = jvm->agent->loaded.count,
                        .objects = objects,
                        .tags = MIN(bytes / (TAG_BYTES + LOG_BYTES), GRAPH_NODES_MAX / 2)};
    while (plan.tags > TAGS_LEAST &&
           !(check_room(&plan, ERROR_LOGGED) &&
             own_memory_allows(MIN(plan.tags, 2 * objects) * (OWN_BYTES + TAG_BYTES + LOG_BYTES))))
        plan.tags -= plan.tags / 8;
    plan.tags = MAX(plan.tags, TAGS_LEAST);
    return plan;
}

static bool is_ample(const struct plan *plan, bool exact)
{
    double limit_ms = (double)pause_limit_ms();
    return check_room(plan, ERROR_LOGGED) &&
           (exact ? plan->tags >= plan->objects && tagged_ms(plan->objects) <= limit_ms
                  : 2 * untagged_ms(plan->objects) <= limit_ms);
}

// Bytes in use give only an upper bound. Where that would decide against the walk, a histogram counts the
// objects, in a much shorter stop.
static struct plan choose_plan(struct jvm *jvm, bool exact)
{
    struct plan plan = make_plan(jvm, (uint64_t)MAX(pause_heap_bytes(jvm), 0) / OBJECT_BYTES_LEAST);
    uint64_t counted = 0;
    return is_ample(&plan, exact) || !jvm_count_objects(jvm, &counted, ERROR_LOGGED)
               ? plan
               : make_plan(jvm, counted);
}

bool budget_choose(struct jvm *jvm, bool exact, struct graph_budget *budget, struct error *err)
{
    mirror_list_classes(jvm->agent);
    if (!jdwp_end(&jvm->agent->jdwp, err))
        return false;
    struct plan plan = choose_plan(jvm, exact);
    if (exact && plan.tags < plan.objects)
        return error_set(err, "the budget has no room to tag every object");
    if (!check_room(&plan, err) ||
        !pause_check("the JVM", exact ? tagged_ms(plan.objects) : untagged_ms(plan.objects), err))
        return false;
    double limit_ms = (double)pause_limit_ms(),
           walk_ms = limit_ms * WALK_SHARE - (double)plan.objects * RESTORE_NS / 1e6;
    // The rest of the time is for summing, with a margin for a busy machine.
    double exact_ms = exact ? walk_ms : MAX(MIN(walk_ms / 2, walk_ms - 2 * untagged_ms(plan.objects)), 0);
    uint32_t spare_tags = exact ? 0 : MIN((uint32_t)plan.tags / 8, SPARE_TAGS_MAX);
    *budget = (struct graph_budget){.exact_tags = (uint32_t)plan.tags - 2 * spare_tags,
                                    .exact_ms = (uint32_t)exact_ms,
                                    .spare_tags = spare_tags,
                                    .limit_ms = (uint32_t)walk_ms,
                                    .log_bytes = log_bytes(&plan)};
    pause_announce(MIN(tagged_ms(plan.objects), limit_ms), "", "");
    return true;
}
