#include "arch/loads.h"
#include "ruby/ruby.h"

struct collector_place {
    bool searched;
    struct load_path count, flags; // through the VM and its heap; all zeros if they were not found
    uint64_t minors_before_count;  // bytes, in the heap's `profile`
    int64_t majors;                // major collections begun
    int64_t majors_at; // all of those are over once this many collections have finished; 0 at first
};

static const struct slot_type place_slot = {.size = sizeof(struct collector_place)};

static struct collector_place *collector_place(struct target *target)
{
    struct collector_place *place = target_slot(target, &place_slot);
    struct ruby ruby;
    if (!place->searched && ruby_recognise(&target->modules, &ruby, ERROR_LOGGED) &&
        load_path_find(&target->modules.memory, module_lookup(ruby.module, "rb_gc_count"), &place->count)) {
        place->flags = (struct load_path){place->count.root, place->count.first, ruby.layout->heap_flags};
        place->minors_before_count = ruby.layout->version == 27 ? 48 : 56;
    }
    place->searched = true;
    return place->flags.root ? place : NULL;
}

// The counts of minor and major collections lie a little before their sum, which confirms the place. Each is
// raised just after the sum.
static bool read_majors(const struct memory *memory, const struct collector_place *place, uint64_t begun,
                        uint64_t *majors)
{
    const struct load_path *count = &place->count;
    uint64_t minors;
    struct load_path minor = {count->root, count->first, count->second - place->minors_before_count},
                     major = minor;
    major.second += sizeof minors;
    return load_path_read(memory, &minor, &minors) && load_path_read(memory, &major, majors) &&
           minors + *majors == begun;
}

static void count_majors(struct collector_place *place, const struct memory *memory, uint64_t begun,
                         struct collector_state *state)
{
    uint64_t majors;
    if (place->majors_at && state->collections >= place->majors_at)
        state->old_collections = place->majors;
    if (!read_majors(memory, place, begun, &majors) ||
        (place->majors_at && place->majors == (uint32_t)majors))
        return;
    place->majors = (uint32_t)majors;
    place->majors_at = MAX(1, (uint32_t)begun);
    if (state->collections >= (uint32_t)begun || state->old_collections == UNKNOWN)
        state->old_collections = place->majors;
}

// Ruby counts a collection as it begins, and may then mark and sweep in steps for many seconds. The count is
// read first, so a collection that begins between the two reads is not taken for finished.
void ruby_read_collector(struct target *target, struct collector_state *state)
{
    const struct memory *memory = &target->modules.memory;
    struct collector_place *place = collector_place(target);
    uint64_t begun, flags;
    if (!place || !load_path_read(memory, &place->count, &begun) ||
        !load_path_read(memory, &place->flags, &flags))
        return;
    if (!state->kind)
        *state = (struct collector_state){.kind = COLLECTOR_OF_BLOCKS, .old_collections = UNKNOWN};
    state->collections = MAX(state->collections, (int64_t)(uint32_t)begun - !!(flags & HEAP_PHASE));
    state->collection_due = !(flags & HEAP_DONT_COLLECT);
    count_majors(place, memory, begun, state);
}
