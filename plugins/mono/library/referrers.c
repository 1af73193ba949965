// Walks of the heap against its references: who points at an object, and a path to it from a root.
#include "mono/library/library.h"

#define SLOTS (1U << 21)
#define STEPS_MAX (SLOTS / 2)

struct pointer {
    MonoObject *object;
    ptrdiff_t offset;
};

// On our stack, where the collector sees its objects and leaves them in place.
struct findings {
    uint64_t id, limit, total, search_ns;
    MonoObject *sought;
    struct pointer pointers[SHARED_OBJECTS_MAX];
    struct root root;
    bool gave_up;
    struct search *search;
};

static void add_pointer(struct findings *findings, struct pointer pointer)
{
    if (findings->total++ < findings->limit)
        findings->pointers[findings->total - 1] = pointer;
}

static void answer_pointers(const struct findings *findings)
{
    for (size_t i = 0; i < findings->total && i < findings->limit; i++)
        answer_object(findings->pointers[i].object, findings->pointers[i].offset);
    shared->head.answer.total = shared->head.answer.rows +
                                (findings->total > findings->limit ? findings->total - findings->limit : 0);
}

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int check_object(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                        MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)class, (void)size;
    struct findings *findings = context;
    for (size_t i = 0; i < count; i++)
        if (refs[i] == findings->sought)
            add_pointer(findings, (struct pointer){.object = object, .offset = (ptrdiff_t)offsets[i]});
    return 0;
}

static void find_referrers(void *context)
{
    struct findings *findings = context;
    findings->sought = id_find(findings->id);
    if (findings->sought)
        mono_gc_walk_heap(0, check_object, findings);
}

void answer_referrers(const struct shared_request *request)
{
    struct findings findings = {.id = request->id, .limit = request->limit};
    if (!roots_begin())
        return;
    if (collect_then(find_referrers, &findings) && id_require(request->id)) {
        size_t count = 0;
        const struct root *roots = roots_found(&count);
        for (size_t i = 0; i < count && shared->head.answer.rows < request->limit; i++)
            if (roots[i].object == findings.sought)
                answer_root(&roots[i]);
        answer_pointers(&findings);
    }
    roots_end();
}

// The objects that lead to the one sought. Each walk adds those that are one reference further from it, so
// that no copy of the heap's graph is needed.
struct search {
    uint32_t slots[SLOTS]; // numbers of steps, from 1
    struct step {
        struct pointer pointer;
        uint32_t next;
    } steps[STEPS_MAX + 1];
    uint32_t used, settled; // steps beyond `settled` are of this walk
};

static uint32_t *slot_for(struct search *search, const MonoObject *object)
{
    size_t at = mix(0, (uintptr_t)object) % SLOTS;
    while (search->slots[at] && search->steps[search->slots[at]].pointer.object != object)
        at = (at + 1) % SLOTS;
    return &search->slots[at];
}

static void add_step(struct search *search, struct pointer pointer, uint32_t next)
{
    uint32_t *slot = slot_for(search, pointer.object);
    if (!*slot && search->used < STEPS_MAX)
        search->steps[ *slot = ++search->used] = (struct step){.pointer = pointer, .next = next};
}

// NOLINTNEXTLINE(readability-non-const-parameter): Mono's signature
static int add_next_level(MonoObject *object, MonoClass *class, uintptr_t size, uintptr_t count,
                          MonoObject **refs, uintptr_t *offsets, void *context)
{
    (void)class, (void)size;
    struct search *search = context;
    for (size_t i = 0; i < count; i++) {
        uint32_t next = *slot_for(search, refs[i]);
        if (next && next <= search->settled)
            add_step(search, (struct pointer){.object = object, .offset = (ptrdiff_t)offsets[i]}, next);
    }
    return 0;
}

// The step that a root holds, or 0. A static field says more than a stack does.
static uint32_t rooted_step(struct findings *findings)
{
    size_t count = 0;
    uint32_t found = 0;
    const struct root *roots = roots_found(&count);
    for (size_t i = 0; i < count; i++) {
        uint32_t step = *slot_for(findings->search, roots[i].object);
        if (step && (!found || root_is_static(&roots[i]))) {
            found = step;
            findings->root = roots[i];
        }
    }
    return found;
}

static void find_path(void *context)
{
    struct findings *findings = context;
    struct search *search = findings->search;
    uint64_t deadline_ns = now_ns() + findings->search_ns;
    findings->sought = id_find(findings->id);
    if (!findings->sought)
        return;
    add_step(search, (struct pointer){.object = findings->sought, .offset = -1}, 0);
    uint32_t step = 0;
    while (!(step = rooted_step(findings)) && search->settled < search->used && !findings->gave_up) {
        search->settled = search->used;
        mono_gc_walk_heap(0, add_next_level, search);
        findings->gave_up = now_ns() > deadline_ns || search->used == STEPS_MAX;
    }
    for (; step; step = search->steps[step].next)
        add_pointer(findings, search->steps[step].pointer);
}

static void answer_path(const struct findings *findings)
{
    if (findings->total) {
        answer_root(&findings->root);
        answer_pointers(findings);
    } else if (findings->gave_up) {
        answer_fail(
            "no root was found within the second that Mono may be stopped for; follow `referrers` instead");
    } else {
        answer_fail("no root that Mono reports leads to object 0x%lx", findings->id);
    }
}

void answer_roots(const struct shared_request *request)
{
    struct findings findings = {.id = request->id,
                                .limit = request->limit,
                                .search_ns = request->search_ns,
                                .search = reserve(sizeof *findings.search)};
    if (!findings.search) {
        answer_fail("Mono has no memory left for the search");
        return;
    }
    if (roots_begin()) {
        if (collect_then(find_path, &findings) && id_require(request->id))
            answer_path(&findings);
        roots_end();
    }
    release(findings.search, sizeof *findings.search);
}
