// Finding the interpreters and their arenas.
#include "perl/open.h"

#include "base/progress.h"
#include "base/text.h"
#include "perl/objects.h"
#include "perl/references.h"
#include "runtime/census.h"

#define ARENA_HEADS_MAX 65536
#define THREADS_MAX 10000
#define STEPS_FOR_EACH_WORD 16 // a sound heap takes a few: it is gone through more than once

// How threads.xs starts its record of a thread. No header has it, so it counts only if the first record leads
// to the first interpreter, and each links back to the one before.
enum {
    THREAD_NEXT = 0,
    THREAD_PREVIOUS = 8,
    THREAD_INTERPRETER = 16,
};

// An arena's first head is its header: the next arena, and the number of heads.
static void add_arenas(struct perl_heap *heap, uint64_t interpreter, struct map *seen)
{
    for (uint64_t at = perl_word(heap, interpreter, heap->version->arenas); at && !progress_cancelled();) {
        struct head header;
        bool sound = at % WORD == 0 && !map_get(seen, at) &&
                     space_read(&heap->space, at, &header, sizeof header) && header.references >= 2 &&
                     header.references <= ARENA_HEADS_MAX && perl_spend(heap, header.references);
        if (!sound) {
            heap->broken = true;
            return;
        }
        map_put(seen, at, heap);
        uint64_t end = at + (uint64_t)header.references * HEAD_BYTES,
                 piece = (uint64_t)ARENA_SLOTS * HEAD_BYTES;
        for (uint64_t start = at + HEAD_BYTES; start < end; start += piece)
            vec_push(&heap->arenas, (struct arena){.slots = {start, MIN(start + piece, end)}});
        at = header.body;
    }
}

static void sort_arenas(struct perl_heap *heap)
{
    vec_sort(&heap->arenas, range_compare);
    size_t kept = 0;
    vec_each (arena, &heap->arenas)
        if (!kept || heap->arenas.items[kept - 1].slots.end <= arena->slots.start)
            heap->arenas.items[kept++] = *arena;
    heap->broken |= kept < heap->arenas.count;
    heap->arenas.count = kept;
}

static void add_threads(void *context, const struct reference *entry)
{
    struct perl_heap *heap = context;
    scoped_free char *key = entry->way == BY_KEY ? perl_key_text(heap, entry->detail) : NULL;
    struct value pool;
    if (!key || !text_starts(key, "threads::_pool") || !perl_read_value(heap, entry->target, &pool))
        return;
    uint64_t first = perl_integer(heap, &pool);
    if (perl_word(heap, first, THREAD_INTERPRETER) != heap->interpreters.items[0])
        return;
    for (uint64_t thread = first, next; (next = perl_word(heap, thread, THREAD_NEXT)) != first;
         thread = next) {
        if (perl_word(heap, next, THREAD_PREVIOUS) != thread || heap->interpreters.count > THREADS_MAX) {
            heap->broken = true;
            return;
        }
        if (perl_word(heap, next, THREAD_INTERPRETER))
            vec_push(&heap->interpreters, perl_word(heap, next, THREAD_INTERPRETER));
    }
}

bool perl_can_read(struct modules *modules)
{
    struct module *module = scripts_interpreter(modules, &perl_probe);
    return module && perl_probe.has_started(module) && perl_recognise(module, &(struct error){0});
}

bool perl_open(struct perl_heap *heap, struct modules *modules, struct error *err)
{
    *heap = (struct perl_heap){0};
    struct module *module = scripts_interpreter(modules, &perl_probe);
    if (!module)
        return error_set(err, "Perl has been unloaded");
    if (!(heap->version = perl_recognise(module, err)))
        return error_wrap(err, "%s, so its values cannot be read", err->cause);
    if (!space_open(&heap->space, modules, OBJECT_READING, err))
        return false;
    vec_each (mapping, &heap->space.smaps.maps.list)
        heap->writable_bytes += mapping->writable ? mapping->end - mapping->start : 0;
    heap->steps_left = heap->writable_bytes / WORD * STEPS_FOR_EACH_WORD;
    uint64_t first =
        *vec_push(&heap->interpreters, perl_word(heap, scripts_variable(module, "PL_curinterp"), 0));
    struct value extension_data;
    if (perl_read_value(heap, perl_word(heap, first, heap->version->extension_data), &extension_data))
        perl_each_reference(heap, &extension_data, add_threads, heap);
    SCOPED(map_deinit) struct map seen = {0};
    vec_each (interpreter, &heap->interpreters) {
        vec_push(&heap->key_tables, perl_word(heap, *interpreter, heap->version->shared_keys));
        add_arenas(heap, *interpreter, &seen);
    }
    sort_arenas(heap);
    return heap->arenas.count || heap->space.missed_swap ||
           error_set(err, "the Perl interpreter is not running in this process now");
}

void perl_close(struct perl_heap *heap)
{
    vec_deinit(&heap->interpreters);
    vec_deinit(&heap->key_tables);
    vec_deinit(&heap->arenas);
    space_close(&heap->space);
}

bool perl_finish(const struct perl_heap *heap, struct notes *notes, struct error *err)
{
    if (!census_check(notes, &heap->space, err))
        return false;
    if ((heap->broken && !heap->space.missed_swap) || !heap->steps_left) {
        notes->incomplete = true;
        notes_add(notes, "some values are left out: a thread ended meanwhile, or the heap is damaged");
    }
    return true;
}

bool perl_take_stock(struct perl_heap *heap, head_visitor *visit, void *context)
{
    heap->used_slots = heap->free_slots = 0;
    vec_each (arena, &heap->arenas) {
        if (!perl_progress(heap, arena, "finding values"))
            return false;
        struct head heads[ARENA_SLOTS];
        for (unsigned i = 0, count = perl_read_arena(heap, arena, heads); i < count; i++) {
            if (!head_is_used(&heads[i])) {
                heap->free_slots++;
                continue;
            }
            heap->used_slots++;
            if (kind_has_pads(heads[i].flags & FLAG_KIND))
                perl_mark_pads(heap, heads[i].body);
            if (visit)
                visit(context, (struct arena_slot){arena, i}, &heads[i]);
        }
    }
    return true;
}
