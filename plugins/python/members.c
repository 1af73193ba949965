// An object's references one by one, with their names.
#include "python/references.h"

#define FRAME_WORDS_MAX 4096

struct members {
    struct python_heap *heap;
    uint64_t object, budget;
    member_visitor *visit;
    void *context;
};

static bool visit_each(void *context, const struct references *references);

static bool visit_object(struct members *members, uint64_t object, const struct type *type,
                         references_visitor *visit)
{
    if (!type)
        return true;
    struct footprint footprint = python_footprint(members->heap, object, type);
    return python_each_reference(members->heap, object, type, &footprint, visit, members);
}

static bool visit_attributes(void *context, const struct references *references)
{
    struct references attributes = *references;
    attributes.role = ROLE_ATTRIBUTE;
    return references->role != ROLE_VALUE || visit_each(context, &attributes);
}

static bool visit_locals(void *context, const struct references *references)
{
    return references->role != ROLE_LOCAL || visit_each(context, references);
}

// The variables of the cells are the last of the code's.
static bool visit_cells(struct members *members, uint64_t closure)
{
    struct python_heap *heap = members->heap;
    const struct python_layout *layout = heap->python.layout;
    uint64_t code = space_word(&heap->space, members->object + layout->function_code);
    uint64_t names = space_word(&heap->space, code + (layout->code_free_names ?: layout->code_local_names));
    uint64_t count = python_count(heap, closure + OBJECT_SIZE), all = python_count(heap, names + OBJECT_SIZE);
    return count > all || visit_each(members, &(struct references){.role = ROLE_CELL,
                                                                   .start = python_tuple_items(heap, closure),
                                                                   .count = count,
                                                                   .names = python_tuple_items(heap, names) +
                                                                            WORD * (all - count)});
}

static bool visit_member(struct members *members, const struct member *member)
{
    if (!members->visit(members->context, member))
        return false;
    // A dict that is its own __dict__ has keys, which are the program's data and no names.
    if (member->role == ROLE_DICT && member->target != members->object)
        return visit_object(members, member->target,
                            python_type_if(members->heap, member->target, SHAPE_DICT), visit_attributes);
    if (member->role == ROLE_FRAME)
        return visit_object(members, member->target,
                            python_type_if(members->heap, member->target, SHAPE_FRAME), visit_locals);
    return member->role != ROLE_CLOSURE || visit_cells(members, member->target);
}

static bool visit_each(void *context, const struct references *references)
{
    struct members *members = context;
    struct space *space = &members->heap->space;
    for (uint64_t i = 0; i < references->count; i++) {
        if (!members->budget)
            return false;
        members->budget--;
        struct member member = {.role = references->role,
                                .hold = references->hold,
                                .word = references->start + WORD * i * (references->gap + 1),
                                .index = references->first_index + i};
        member.target = UNTAGGED(space_word(space, member.word));
        if (member.target && references->names)
            member.name = space_word(space, references->names + WORD * i * (references->names_gap + 1));
        if (member.target && !visit_member(members, &member))
            return false;
    }
    return true;
}

bool python_each_member(struct python_heap *heap, uint64_t object, uint64_t limit, member_visitor *visit,
                        void *context)
{
    return visit_object(&(struct members){heap, object, limit, visit, context}, object,
                        python_type_of(heap, object), visit_each);
}

bool python_each_local(struct python_heap *heap, uint64_t frame, member_visitor *visit, void *context)
{
    return python_each_frame_reference(heap, frame, visit_each,
                                       &(struct members){heap, 0, FRAME_WORDS_MAX, visit, context});
}
