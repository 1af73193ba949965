// From each root the search goes down the tree for as long as it finds large parts with names of their own.
#include "analysis/holders/search.h"

#include "analysis/holders/names.h"
#include "base/text.h"

#include <sys/param.h>

#define LARGE_SHARE 200 // a part is worth a name if it is this fraction of the heap
#define DEPTH_MAX 24
#define MEMBERS_MAX 256    // a node with more edges is a container
#define NEIGHBOUR_BYTES 64 // words with no symbol that share blocks are one variable if they are this close

struct search {
    struct graph *graph;
    const struct paths *paths;
    const struct dominators *tree;
    claim_list *claims;
    uint64_t large_bytes;
    bool cancelled;
};

// The way down to a place.
struct way {
    const struct way *above;
    uint32_t place;
    unsigned depth;
    struct name name;
    uint64_t holder_bytes; // what the last named node retains
    bool has_member;       // a member of this node was taken
    bool among_many;       // it is one element of several, so its members would tell only part of the story
};

static bool is_most(uint64_t part, uint64_t whole)
{
    return part >= whole - whole / 3;
}

static uint32_t type_at(const struct search *search, uint32_t place)
{
    return graph_type(search->graph, search->tree->nodes[place]);
}

// Whether a node of this type is one more link of a list or a tree.
static bool recurs(const struct search *search, const struct way *way, uint32_t type)
{
    for (; way && type != VARIABLE_TYPE; way = way->above)
        if (way->has_member && type_at(search, way->place) == type)
            return true;
    return false;
}

static enum name_step step_down(const struct search *search, uint32_t parent, uint32_t child,
                                struct name *name)
{
    uint32_t from = search->tree->nodes[parent], to = search->tree->nodes[child];
    return name_step(search->graph, name, graph_has_edge(search->graph, from, to) ? from : NO_NODE, to);
}

// The one name itself if all are the same.
static const char *name_share(struct graph *graph, const char *names[SHARERS_MAX], bool more)
{
    scoped_free char *text = NULL;
    size_t distinct = 0;
    for (size_t i = 0; i < SHARERS_MAX && names[i]; i++) {
        size_t first = 0;
        while (names[first] != names[i])
            first++;
        if (first == i)
            text_append(&text, "%s%s", distinct++ ? ", " : "shared by ", names[i]);
    }
    if (more)
        text_append(&text, " and others");
    return distinct == 1 && !more ? names[0] : graph_keep(graph, text);
}

static void claim_share(struct search *search, struct share *share, const char *names[SHARERS_MAX])
{
    const char *name = name_share(search->graph, names, share->more);
    vec_push(search->claims, (struct claim){.kind = name == names[0] ? HOLDER_NAMED : HOLDER_SHARED,
                                            .name = name,
                                            .tops = share->shared,
                                            .bytes = share->bytes});
    share->shared = (place_list){0};
}

static int compare_places(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

// The children that `place` points at itself. False for a container.
static bool list_members(const struct search *search, uint32_t place, place_list *members)
{
    const struct dominators *tree = search->tree;
    scoped_vec place_list targets = {0};
    graph_each_edge (edge, search->graph, tree->nodes[place]) {
        if (targets.count == MEMBERS_MAX)
            return false;
        if (!(*edge & EDGE_OUTRANKED))
            vec_push(&targets, tree->places[edge_target(*edge)]);
    }
    vec_sort(&targets, compare_places);
    size_t next = 0;
    dominators_each_child (child, tree, place) {
        while (next < targets.count && targets.items[next] < child)
            next++;
        if (next < targets.count && targets.items[next] == child)
            vec_push(members, child);
    }
    return true;
}

// What several members of one object keep together, as a cache with two indexes does. Gives the bytes.
static uint64_t claim_between_members(struct search *search, const struct way *way, place_list *members)
{
    const struct dominators *tree = search->tree;
    if (way->among_many || !list_members(search, way->place, members))
        return 0;
    uint64_t rest = dominators_retained(tree, way->place) - dominators_own(tree, way->place), claimed = 0;
    vec_each (member, members)
        rest -= dominators_retained(tree, *member);
    if (rest < search->large_bytes)
        return 0;
    const char *names[MEMBERS_MAX] = {0};
    size_t named = 0;
    for (size_t i = 0; i < members->count; i++) {
        struct name name = way->name;
        if (step_down(search, way->place, members->items[i], &name) != STEP_NAMELESS && name.authored) {
            names[i] = name.text;
            named++;
        }
    }
    SCOPED(shares_deinit) share_list shares = {0};
    if (named >= 2 && !shares_find(&shares, search->graph, tree, way->place, members))
        search->cancelled = true;
    vec_each (share, &shares) {
        const char *sharers[SHARERS_MAX] = {0};
        bool all_named = !share->more && share->bytes >= search->large_bytes;
        for (size_t i = 0; all_named && i < SHARERS_MAX && share->sharers[i]; i++) {
            const uint32_t *member =
                bsearch(&share->sharers[i], members->items, members->count, sizeof *member, compare_places);
            all_named = (sharers[i] = names[member - members->items]);
        }
        if (!all_named || !sharers[0])
            continue;
        claimed += share->bytes;
        claim_share(search, share, sharers);
    }
    return claimed;
}

static uint64_t claim_holder(struct search *search, struct way *way, struct claim claim);

// Claims the named parts below a place, and gives their bytes.
static uint64_t claim_parts(struct search *search, struct way *way)
{
    const struct dominators *tree = search->tree;
    uint32_t node = tree->nodes[way->place];
    if (way->depth == DEPTH_MAX || dominators_retained(tree, way->place) < search->large_bytes ||
        (way->depth && graph_type_of(search->graph, node).flags & NODE_WHOLE))
        return 0;
    scoped_vec place_list members = {0};
    uint64_t shared = claim_between_members(search, way, &members), claimed = shared;
    dominators_each_child (child, tree, way->place) {
        uint64_t bytes = dominators_retained(tree, child);
        if (bytes < search->large_bytes ||
            (shared && !bsearch(&child, members.items, members.count, sizeof child, compare_places)))
            continue;
        struct way next = {.above = way,
                           .place = child,
                           .depth = way->depth + 1,
                           .name = way->name,
                           .holder_bytes = way->holder_bytes,
                           .among_many = way->among_many};
        enum name_step step = step_down(search, way->place, child, &next.name);
        way->has_member = step == STEP_MEMBER;
        if (step == STEP_MEMBER && (recurs(search, way, type_at(search, child)) ||
                                    recurs(search, way->above, type_at(search, way->place))))
            continue;
        if (step == STEP_VARIABLE ? !next.among_many || next.name.authored
                                  : step == STEP_MEMBER && !next.among_many) {
            claimed +=
                claim_holder(search, &next, (struct claim){.name = next.name.text, .type = next.name.type});
            continue;
        }
        next.among_many |= !is_most(bytes, way->holder_bytes);
        if (next.among_many)
            next.name.authored = way->name.authored;
        if (!next.among_many || !way->name.authored)
            claimed += claim_parts(search, &next);
    }
    return claimed;
}

// A holder is divided only if its parts keep most of it, or it is merely a library's way to them.
static uint64_t claim_holder(struct search *search, struct way *way, struct claim claim)
{
    size_t first = search->claims->count;
    uint64_t bytes = way->holder_bytes = dominators_retained(search->tree, way->place);
    way->among_many = false;
    uint64_t parts = claim_parts(search, way);
    if (way->name.authored && !is_most(parts, bytes))
        for (parts = 0; search->claims->count > first; search->claims->count--)
            vec_deinit(&search->claims->items[search->claims->count - 1].tops);
    if (parts && claim.kind == HOLDER_NAMED) {
        scoped_free char *name = xasprintf(REST_PREFIX "%s", claim.name);
        claim =
            (struct claim){.kind = HOLDER_REST, .name = graph_keep(search->graph, name), .type = claim.type};
    }
    claim.bytes = bytes - parts;
    vec_push(&claim.tops, way->place);
    vec_push(search->claims, claim);
    return bytes;
}

static struct variable *variable_at(const struct search *search, uint32_t place)
{
    return graph_variable(search->graph, search->tree->nodes[place]);
}

// In a stripped program, each pointer in a container's header is a root of its own.
static void join_neighbours(const struct search *search, const struct share *share)
{
    struct variable *lowest = NULL;
    uint64_t highest = 0;
    for (size_t i = 0; i < SHARERS_MAX && share->sharers[i]; i++) {
        struct variable *variable = variable_at(search, share->sharers[i]);
        lowest = !lowest || variable->address < lowest->address ? variable : lowest;
        highest = MAX(highest, variable->address);
    }
    if (!lowest || !lowest->address || !share->bytes || share->more ||
        highest - lowest->address >= NEIGHBOUR_BYTES)
        return;
    for (size_t i = 0; i < SHARERS_MAX && share->sharers[i]; i++)
        variable_at(search, share->sharers[i])->name = lowest->name;
}

// A large object that several roots lead to may have a name of its own, and its members are held by it alone.
static void claim_shared_object(struct search *search, const struct share *share,
                                const char *names[SHARERS_MAX], uint32_t place)
{
    uint32_t node = search->tree->nodes[place];
    struct name own = {0};
    bool has_name = name_step(search->graph, &own, NO_NODE, node) == STEP_VARIABLE;
    struct way way = {.place = place, .name = has_name ? own : name_find(search->graph, search->paths, node)};
    const char *name = has_name ? own.text
                       : share->more
                           ? name_share(search->graph, (const char *[SHARERS_MAX]){way.name.text}, true)
                           : name_share(search->graph, names, false);
    claim_holder(
        search, &way,
        (struct claim){.kind = has_name || name == names[0] ? HOLDER_NAMED : HOLDER_SHARED, .name = name});
}

static void claim_between_roots(struct search *search, struct share *share)
{
    const char *names[SHARERS_MAX] = {0};
    for (size_t i = 0; i < SHARERS_MAX && share->sharers[i]; i++)
        names[i] = variable_at(search, share->sharers[i])->name;
    size_t kept = 0;
    vec_each (place, &share->shared) {
        if (dominators_retained(search->tree, *place) < search->large_bytes) {
            share->shared.items[kept++] = *place;
        } else {
            share->bytes -= dominators_retained(search->tree, *place);
            claim_shared_object(search, share, names, *place);
        }
    }
    share->shared.count = kept;
    if (share->more && share->bytes < search->large_bytes) {
        vec_push(search->claims, (struct claim){.kind = HOLDER_SHARED,
                                                .name = graph_keep(search->graph, "shared by many"),
                                                .tops = share->shared,
                                                .bytes = share->bytes});
        share->shared = (place_list){0};
    } else if (kept) {
        claim_share(search, share, names);
    }
}

static void claim_unreachable(const struct search *search)
{
    const struct dominators *tree = search->tree;
    struct claim claim =
        claim_of_unreached(search->graph, tree->before[tree->count] - tree->before[tree->reached]);
    for (uint32_t place = tree->reached; place < tree->count; place++)
        vec_push(&claim.tops, place);
    vec_push(search->claims, claim);
}

bool claims_find(claim_list *claims, struct graph *graph, const struct paths *paths,
                 const struct dominators *tree)
{
    struct search search = {graph, paths, tree, claims, MAX(tree->before[tree->count] / LARGE_SHARE, 1),
                            false};
    scoped_vec place_list roots = {0};
    dominators_each_child (child, tree, 0)
        if (paths->via[tree->nodes[child]] == tree->nodes[child])
            vec_push(&roots, child);
    SCOPED(shares_deinit) share_list shares = {0};
    if (!shares_find(&shares, graph, tree, 0, &roots))
        return false;
    vec_each (share, &shares)
        join_neighbours(&search, share);
    vec_each (share, &shares)
        if (share->shared.count)
            claim_between_roots(&search, share);
    vec_each (root, &roots) {
        if (!dominators_retained(tree, *root))
            continue;
        struct way way = {.place = *root};
        name_step(graph, &way.name, NO_NODE, tree->nodes[*root]);
        claim_holder(&search, &way,
                     (struct claim){.name = way.name.text,
                                    .type = way.name.type,
                                    .group = variable_at(&search, *root)->group});
    }
    claim_unreachable(&search);
    claims_merge(claims, graph);
    return !search.cancelled;
}
