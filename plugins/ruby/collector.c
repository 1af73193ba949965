#include "arch/loads.h"
#include "ruby/ruby.h"

struct collector_place {
    bool searched;
    struct load_path count; // through the VM and its heap; all zeros if it was not found
};

static const struct slot_type place_slot = {.size = sizeof(struct collector_place)};

static const struct load_path *path_to_count(struct target *target)
{
    struct collector_place *place = target_slot(target, &place_slot);
    struct ruby ruby;
    if (!place->searched && ruby_recognise(&target->modules, &ruby, ERROR_LOGGED))
        load_path_find(&target->modules.memory, module_lookup(ruby.module, "rb_gc_count"), &place->count);
    place->searched = true;
    return place->count.root ? &place->count : NULL;
}

// Ruby counts a collection as it begins, and may then mark and sweep in steps for many seconds. The count is
// read first, so a collection that begins between the two reads is not taken for finished.
void ruby_read_collector(struct target *target, struct collector_state *state)
{
    const struct memory *memory = &target->modules.memory;
    const struct load_path *count = path_to_count(target);
    uint64_t begun, flags;
    if (!count || !load_path_read(memory, count, &begun) ||
        !load_path_read(memory, &(struct load_path){count->root, count->first, HEAP_FLAGS}, &flags))
        return;
    state->kind = COLLECTOR_OF_BLOCKS;
    state->collections = MAX(state->collections, (int64_t)(uint32_t)begun - !!(flags & HEAP_PHASE));
    state->collection_due = !(flags & HEAP_DONT_COLLECT);
}
