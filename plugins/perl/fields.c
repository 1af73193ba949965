// `object`: a value's elements, entries, lexicals or slots.
#include "perl/names.h"
#include "perl/objects.h"
#include "perl/open.h"

struct listing {
    struct perl_heap heap;
    struct object_list *list;
    size_t limit;
};

static bool read_checked(struct perl_heap *heap, uint64_t address, struct value *value)
{
    return perl_slot(heap, address).arena && perl_read_value(heap, address, value);
}

// An element that is a plain reference shows as what it refers to, as a programmer thinks of it.
static void add_field(void *context, const struct reference *reference)
{
    struct listing *listing = context;
    struct perl_heap *heap = &listing->heap;
    struct value value, referent;
    if (reference->way == AS_PAD || !perl_slot(heap, reference->target).arena ||
        listing->list->total++ >= listing->limit || !perl_read_value(heap, reference->target, &value))
        return;
    bool through = reference->way != AS_REFERENT && value.kind < KIND_MAGICAL &&
                   head_is_reference(&value.head) && read_checked(heap, value.head.payload, &referent);
    const struct value *shown = through ? &referent : &value;
    scoped_free char *field = perl_field_name(heap, reference, true), *type = perl_type_name(heap, shown),
                     *glimpse = perl_describe(heap, shown);
    scoped_free char *weak =
        through && value.head.flags & FLAG_WEAK ? xasprintf("(weak) %s", glimpse ?: "") : NULL;
    object_list_add(listing->list, (struct object_row){.id = shown->address,
                                                       .type = type,
                                                       .field = field,
                                                       .value = weak ?: glimpse,
                                                       .size_bytes = UNKNOWN});
}

static void listing_deinit(struct listing *listing)
{
    perl_close(&listing->heap);
}

bool perl_fields(struct target *target, const struct object_request *request, struct object_list *list,
                 struct error *err)
{
    SCOPED(listing_deinit) struct listing listing = {.list = list, .limit = request->limit};
    struct perl_heap *heap = &listing.heap;
    struct value value;
    if (!perl_open(heap, &target->modules, err))
        return false;
    if (!read_checked(heap, request->id, &value))
        return error_set(err, "%#lx is no living value of Perl's", request->id) ||
               error_remedy(err,
                            "`instances TYPE` lists some that are, and `object %#lx native` shows a block of "
                            "malloc's",
                            request->id);
    if (kind_has_pads(value.kind))
        perl_mark_pads(heap, value.head.body);
    scoped_free char *type = perl_type_name(heap, &value), *glimpse = perl_describe(heap, &value);
    list->type = notes_keep(&list->notes, type);
    if (value.kind < KIND_ARRAY && !head_is_reference(&value.head) && list->total++ < request->limit)
        object_list_add(list, (struct object_row){
                                  .type = type, .field = "(value)", .value = glimpse, .size_bytes = UNKNOWN});
    perl_each_reference(heap, &value, add_field, &listing);
    return perl_finish(heap, &list->notes, err);
}
