#include "allocators/musl/musl.h"

#include "allocators/functions.h"
#include "allocators/musl/layout.h"

#include <string.h>

static bool has_changed(const struct heap *common, const struct space *space)
{
    const struct musl_heap *heap = common->state;
    struct musl_context context;
    return heap->address && (!memory_read(space->memory, heap->address, &context, sizeof context) ||
                             memcmp(&context, &heap->context, sizeof context) != 0);
}

static void sample_words(const struct heap *common, uint64_t address, const uint64_t *words, size_t count,
                         struct heap_sample *sample)
{
    const struct musl_heap *heap = common->state;
    const struct heap_area *area = heap_area_at(common, address);
    if (area && area->is_one_block)
        sample->large_blocks += address == area->range.start;
    else if (area)
        sample->blocks += heap->blocks_a_byte * (double)(count * sizeof *words);
}

// malloc() writes a block's header after it has let go of the lock, which can take a call of futex().
static void find_functions(const struct heap *common, struct space *space, range_list *functions)
{
    const struct musl_heap *heap = common->state;
    struct range context = {heap->address, heap->address + sizeof heap->context};
    if (heap->address)
        functions_find(space, common->module, &(range_list){.items = &context, .count = 1}, functions);
}

static void destroy(void *state)
{
    vec_deinit(&((struct musl_heap *)state)->groups);
    free(state);
}

static const struct heap_reader reader = {
    .locate = musl_locate,
    .walk = musl_walk,
    .each_block = musl_each_block,
    .has_changed = has_changed,
    .sample = sample_words,
    .functions = find_functions,
    .destroy = destroy,
};

// A dynamic program's musl exports its signature.
static bool is_in(struct space *space, struct module *module)
{
    return !module->owner->loader_base && musl_has_mallocng(space, module);
}

const struct allocator_type musl_type = {
    .name = "musl",
    .role = ROLE_LIBC,
    .signatures = (const struct signature[]){{"__libc_malloc_impl", ""}, {"__dls3", ""}, {0}},
    .reader = &reader,
    .is_in = is_in,
};
