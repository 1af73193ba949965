// `types`: sums the slots of Ruby's heap by class.
#include "analysis/native_heap.h"
#include "ruby/objects/class_names.h"
#include "ruby/objects/open.h"
#include "ruby/objects/slots.h"
#include "runtime/census.h"

#include <string.h>

struct amount {
    int64_t count, bytes;
};

struct census {
    struct ruby_reader reader;
    struct map amounts; // by class field, plus 1
    uint64_t page_bytes, slot_bytes, buffer_bytes;
    bool pages_from_malloc;
};

static struct amount *amount_of(struct census *census, uint64_t klass)
{
    struct amount *amount = map_get(&census->amounts, klass + 1);
    if (!amount)
        map_put(&census->amounts, klass + 1, amount = xcalloc(1, sizeof *amount));
    return amount;
}

static void count_page(void *context, const struct ruby_page *page)
{
    struct census *census = context;
    const struct mapping *mapping = maps_find(&census->reader.space.smaps.maps, page->address);
    census->pages_from_malloc |=
        census->reader.layout->version == 27 || (mapping && strcmp(mapping->path, "[heap]") == 0);
    census->page_bytes += census->reader.layout->page_bytes;
}

static void count_object(void *context, struct ruby_object *object)
{
    struct census *census = context;
    uint64_t outer = ruby_buffers_of(&census->reader, object).bytes;
    struct amount *amount = amount_of(census, ruby_class_of(object));
    amount->count++;
    amount->bytes += (int64_t)object->slot_bytes;
    census->slot_bytes += object->slot_bytes;
    census->buffer_bytes += outer;
    if (outer)
        amount_of(census, ruby_class_of_contents(&census->reader, object))->bytes += (int64_t)outer;
}

// Only the graph finds out whose C structures are. Ruby 3.2 reserves the transient heap with malloc, and so
// does one that has its pages there.
static void note_unexplained(struct target *target, const struct census *census, struct notes *notes)
{
    scoped_heap_scan struct heap_scan scan = {0};
    SCOPED(notes_deinit) struct notes own = {0};
    struct heap_scan_options options = {.mode = HEAP_SCAN_LIVE, .never_stop = true};
    if (!native_scan(target, &scan, options, &own, ERROR_LOGGED))
        return;
    const struct ruby_layout *layout = census->reader.layout;
    bool has_transient_block =
        layout->version == 32 || (layout->has_transient_heap && census->pages_from_malloc);
    uint64_t used = 0, reserved = (has_transient_block ? TRANSIENT_HEAP_BYTES : 0) +
                                  (census->pages_from_malloc ? census->page_bytes : 0);
    vec_each (size, &scan.heap.classes)
        used += size->used_bytes;
    census_note_unexplained(notes, census->slot_bytes + census->buffer_bytes,
                            census->slot_bytes + used - MIN(used, reserved),
                            "Ruby's slots and malloc's heap; `holders` counts code and extensions' data too");
}

static void census_deinit(struct census *census)
{
    map_each (entry, &census->amounts)
        free(entry->value);
    map_deinit(&census->amounts);
    ruby_reader_close(&census->reader);
}

bool ruby_types(struct target *target, const struct types_request *request, struct type_list *list,
                struct error *err)
{
    SCOPED(census_deinit) struct census census = {0};
    if (!ruby_reader_open(&census.reader, &target->modules, err) ||
        !ruby_heap_walk(&census.reader, (struct heap_visitor){count_page, count_object, &census}, err))
        return false;
    map_each (entry, &census.amounts) {
        const struct amount *amount = entry->value;
        scoped_free char *name = ruby_class_name(&census.reader, entry->key - 1);
        if (amount->count) // else it is no class that has instances, and the heap is damaged
            type_list_add_live(list, name, amount->count, amount->bytes);
    }
    note_unexplained(target, &census, &list->notes);
    return census_finish(&list->notes, request, &census.reader.space, err);
}
