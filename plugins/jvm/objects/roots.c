// A shortest path from a root, searched backwards from the object, level by level. That takes several walks
// of the heap, where the graph takes one; but the graph has to tag every object, which can double the memory
// of a VM that is already short of it.
#include "jvm/objects/browse.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "jvm/wire/names.h"

#define LEVELS_MAX 40
#define LEVEL_EDGES_MAX 4096
#define SEARCH_MS 60000

struct step {
    struct edge edge; // from this step's object, its `referrer`, to the next; the step owns `frame`
    size_t next;      // towards the object in question, which is step 0
    unsigned level;
};

struct search {
    struct mirror *mirror;
    VEC(struct step) steps;
    struct map seen;
    size_t asked;        // the steps before this one have had their referrers found
    size_t root, orphan; // a step + 1; 0 for none
    bool root_is_static, hit_edge_limit;
};

static void search_deinit(struct search *search)
{
    vec_each (step, &search->steps)
        free(step->edge.frame);
    vec_deinit(&search->steps);
    map_deinit(&search->seen);
}

// A soft reference keeps its object for as long as there is room, so it can be why the heap is large.
static bool is_weak(struct mirror *mirror, const struct java_class *class, uint64_t referrer,
                    uint64_t referent)
{
    return class_is(class, "java.lang.ref.Reference") && !class_is(class, "java.lang.ref.SoftReference") &&
           mirror_follow(mirror, referrer, "referent") == referent;
}

static bool is_running_thread(struct mirror *mirror, const struct java_class *class, uint64_t object)
{
    return class_is(class, "java.lang.Thread") && mirror_field(mirror, object, "eetop").bits;
}

// A class is a root only if its loader lasts as long as the program.
static bool is_permanent(struct mirror *mirror, uint64_t class_object)
{
    const struct java_class *loader =
        mirror_class_of(mirror, mirror_follow(mirror, class_object, "classLoader"));
    return !loader || name_is_permanent_loader(loader->name);
}

// Of the roots at one level a static field is preferred: a reference from a stack is more often temporary.
static void consider(struct search *search, struct edge *edge, size_t next)
{
    struct mirror *mirror = search->mirror;
    uint64_t referent = search->steps.items[next].edge.referrer;
    bool is_root = edge->kind >= EDGE_STACK, is_static = false;
    if (!is_root) {
        const struct java_class *class = mirror_class_of(mirror, edge->referrer);
        is_static = class_is(class, "java.lang.Class") && static_holding(mirror, edge->referrer, referent) &&
                    is_permanent(mirror, edge->referrer);
        if (!class || (!is_static && map_get(&search->seen, edge->referrer)) ||
            is_weak(mirror, class, edge->referrer, referent))
            return;
        map_put(&search->seen, edge->referrer, search);
        is_root = is_static || is_running_thread(mirror, class, edge->referrer);
    }
    vec_push(&search->steps,
             (struct step){.edge = *edge, .next = next, .level = search->steps.items[next].level + 1});
    edge->frame = NULL;
    if (is_root && (!search->root || is_static)) {
        search->root = search->steps.count;
        search->root_is_static = is_static;
    }
}

// Our agent takes a whole level in one walk, and JDWP one object.
static void search_next_level(struct search *search)
{
    size_t first = search->asked;
    search->asked = search->mirror->jdwp.is_agent ? search->steps.count : first + 1;
    scoped_vec id_list objects = {0};
    scoped_edges edge_list edges = {0};
    for (size_t i = first; i < search->asked; i++)
        vec_push(&objects, search->steps.items[i].edge.referrer);
    edges_find(search->mirror, objects.items, objects.count, LEVEL_EDGES_MAX, &edges);
    search->hit_edge_limit |= edges.count >= LEVEL_EDGES_MAX;
    if (!edges.count && !search->mirror->jdwp.is_agent && !search->orphan)
        search->orphan = first + 1;
    vec_each (edge, &edges)
        if (!search->root_is_static)
            consider(search, edge, first + edge->referent);
}

static void add_path(struct search *search, size_t top, struct object_list *list)
{
    for (; top; top = search->steps.items[top].next) {
        const struct step *step = &search->steps.items[top];
        browse_add_edge(search->mirror, list, &step->edge, search->steps.items[step->next].edge.referrer);
    }
    browse_add(search->mirror, list, search->steps.items[0].edge.referrer, NULL);
}

static bool conclude(struct search *search, struct object_list *list, struct error *err)
{
    bool gave_up = search->asked < search->steps.count || search->hit_edge_limit;
    if (!search->root && !search->orphan && !gave_up)
        return error_set(err, "no %s leads to this object: it is held only weakly, %s",
                         search->mirror->jdwp.is_agent ? "root" : "static field or thread",
                         search->mirror->jdwp.is_agent
                             ? "or waits to be collected"
                             : "or by a stack or native code, which JDWP does not show");
    add_path(search, (search->root ?: search->orphan ?: search->steps.count) - 1, list);
    list->notes.incomplete = !search->root;
    if (!search->root && search->orphan)
        notes_add(&list->notes, "no object points to the first of these: a stack or native code holds it, "
                                "which JDWP does not show, or it waits to be collected");
    else if (!search->root)
        notes_add(&list->notes,
                  "this path has not reached a root: the search ends after %d steps, %d references a step or "
                  "%s; `roots` on the first object goes on from there",
                  LEVELS_MAX, LEVEL_EDGES_MAX, format_duration(SEARCH_MS).text);
    return true;
}

bool browse_roots(struct mirror *mirror, const struct object_request *request, struct object_list *list,
                  struct error *err)
{
    if (!browse_exists(mirror, request->id, err))
        return false;
    SCOPED(search_deinit) struct search search = {.mirror = mirror};
    vec_push(&search.steps, (struct step){.edge.referrer = request->id});
    map_put(&search.seen, request->id, &search);
    uint64_t deadline_ms = clock_now_ms() + SEARCH_MS;
    while (!search.root && search.asked < search.steps.count &&
           search.steps.items[search.asked].level < LEVELS_MAX && clock_now_ms() < deadline_ms &&
           jdwp_ok(&mirror->jdwp)) {
        if (!progress_step("searching for a root", search.steps.items[search.asked].level, 0))
            return error_cancelled(err);
        search_next_level(&search);
    }
    return conclude(&search, list, err);
}
