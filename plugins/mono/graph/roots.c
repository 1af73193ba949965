// The collector says only where it found each root. That address is in a static field, in a thread's static
// data, in a stack, or in some table of the runtime's.
#include "mono/graph/roots.h"

#include "base/text.h"
#include "mono/graph/domains.h"

#include <string.h>

#define THREAD_LOCAL_CLASS \
    "System.Threading.ThreadLocal<" // whose tables hold a value only as long as its owner
#define BACKING_SUFFIX ">k__BackingField"

struct names {
    struct walk *walk;
    const struct memory *memory;
    struct answer statics;
    struct maps maps;
    struct map fields;  // rows of `statics`, by the address of a slot
    struct map threads; // rows of the walk's answer, by the start of a stack's mapping
    struct map nodes;   // plus 1, by name
};

static void names_deinit(struct names *names)
{
    answer_deinit(&names->statics);
    maps_deinit(&names->maps);
    map_deinit(&names->fields);
    map_deinit(&names->threads);
    map_deinit(&names->nodes);
}

bool field_name_tidy(char *name)
{
    for (char *end; (end = strstr(name, BACKING_SUFFIX));) {
        char *start = memrchr(name, '<', (size_t)(end - name));
        if (!start)
            break;
        memmove(end, end + strlen(BACKING_SUFFIX), strlen(end + strlen(BACKING_SUFFIX)) + 1);
        memmove(start, start + 1, strlen(start));
    }
    const char *last = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    return *last != '<' && !strchr(last, '$');
}

static bool ask_statics(struct names *names, struct error *err)
{
    struct walk *walk = names->walk;
    scoped_vec vtable_list vtables = {0};
    bool found = true;
    answer_each (row, &walk->answer)
        if (row->kind == ROW_DOMAIN)
            found &= domain_list_vtables(names->memory, row->id, &vtables, SHARED_POINTERS);
    if (!found || vtables.count == SHARED_POINTERS) {
        walk->notes->incomplete = true;
        notes_add(walk->notes,
                  "not all of this Mono's classes were found, so some static fields count as its own tables");
    }
    return connection_put_pointers(walk->target, vtables.items, vtables.count, err) &&
           answer_ask(&names->statics, walk->target,
                      &(struct shared_request){.question = ASK_STATICS, .limit = vtables.count}, NULL,
                      walk->notes, err);
}

static void place_in_threads(struct names *names, const struct shared_row *field, struct static_place slot)
{
    answer_each (row, &names->walk->answer) {
        uint64_t block = 0;
        if (row->kind == ROW_THREAD &&
            memory_read(names->memory, row->bytes + slot.block * sizeof block, &block, sizeof block) && block)
            map_put(&names->fields, block + slot.offset + field->bytes, (void *)field);
    }
}

static void place_field(struct names *names, const struct shared_row *field)
{
    if (field->kind == ROW_STATIC) {
        map_put(&names->fields, field->id, (void *)field);
        return;
    }
    struct static_place slot;
    answer_each (row, &names->walk->answer)
        if (row->kind == ROW_DOMAIN && domain_find_thread_static(names->memory, row->id, field->id, &slot))
            place_in_threads(names, field, slot);
}

// glibc keeps a thread's descriptor at the top of its stack.
static void place_threads(struct names *names)
{
    answer_each (row, &names->walk->answer) {
        const struct mapping *stack = row->kind == ROW_THREAD ? maps_find(&names->maps, row->id) : NULL;
        if (stack)
            map_put(&names->threads, stack->start, (void *)row);
    }
}

// Roots of one name are one, as a field is in several threads or domains.
static uint32_t root_named(struct names *names, struct variable variable, enum root_rank rank)
{
    struct graph *graph = &names->walk->graph;
    uint64_t key = (uint64_t)graph_keep(graph, variable.name);
    if (!map_get(&names->nodes, key))
        map_put(&names->nodes, key, (void *)(graph_add_root(graph, variable, rank) + 1UL));
    return (uint32_t)((uintptr_t)map_get(&names->nodes, key) - 1);
}

static uint32_t field_root(struct names *names, const struct shared_row *field)
{
    scoped_free char *name = xstrdup(answer_name(&names->statics, field));
    bool authored = field_name_tidy(name) && !(field->flags & ROW_OF_LIBRARY);
    return root_named(
        names,
        (struct variable){.name = name,
                          .kind = field->kind == ROW_STATIC ? "static field" : "thread-static field",
                          .library = !authored},
        text_starts(name, THREAD_LOCAL_CLASS) ? RANK_RUNTIME : RANK_VARIABLE);
}

// NULL if the slot is in no stack.
static const char *thread_name(const struct names *names, uint64_t slot)
{
    const struct mapping *mapping = maps_find(&names->maps, slot);
    if (mapping && strcmp(mapping->path, "[stack]") == 0)
        return "main";
    // The main thread's descriptor lies among other data.
    const struct shared_row *thread = mapping ? map_get(&names->threads, mapping->start) : NULL;
    return thread && slot < thread->id ? answer_name(&names->walk->answer, thread) : NULL;
}

static uint32_t root_of(struct names *names, const struct walk_root *root, uint32_t object)
{
    const struct shared_row *field = map_get(&names->fields, root->slot);
    if (field)
        return field_root(names, field);
    if (root->kind == RECORD_FINALIZER)
        return root_named(names, (struct variable){.name = "finalizer queue", .described = true},
                          RANK_RUNTIME);
    if (root->kind == RECORD_HANDLE) {
        scoped_free char *name =
            xasprintf("GC handle to %s", graph_type_of(&names->walk->graph, object).name);
        return root_named(names, (struct variable){.name = name, .described = true}, RANK_STACK);
    }
    const char *thread = thread_name(names, root->slot);
    if (!thread)
        return root_named(names,
                          (struct variable){.name = "Mono's own tables", .library = true, .described = true},
                          RANK_RUNTIME);
    scoped_free char *name = xasprintf("thread %s: stack", thread);
    return root_named(names, (struct variable){.name = name, .group = "threads: stack", .described = true},
                      RANK_STACK);
}

bool roots_add(struct walk *walk, struct error *err)
{
    SCOPED(names_deinit) struct names names = {.walk = walk, .memory = &walk->target->modules.memory};
    if (!memory_mappings(names.memory, &names.maps, err) || !ask_statics(&names, err))
        return false;
    answer_each (field, &names.statics)
        place_field(&names, field);
    place_threads(&names);
    vec_each (root, &walk->roots) {
        uint32_t object = graph_find(&walk->graph, root->object);
        if (object != NO_NODE)
            graph_add_edge(&walk->graph, root_of(&names, root, object), object, 0);
    }
    vec_deinit(&walk->roots);
    return true;
}
