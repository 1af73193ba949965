#include "heap/holding/variables.h"

#include "base/text.h"
#include "heap/holding/frames.h"
#include "heap/holding/strength.h"
#include "memory/module_holes.h"
#include "symbols/debug_info.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

// A pointer whose edge must wait: for the fields to be known, or for the frames further out.
struct waiting {
    uint64_t where;
    uint32_t variable, link;
};

struct builder {
    struct graph *graph;
    struct heap_scan *scan;
    struct fields *fields;
    origin_list *origins;
    struct loose_pointers *loose;
    thread_part_list parts;
    struct map outside_memory; // the variable of each thread's registers, and of each epoll descriptor
    struct span current;
    struct recent_pointers recent;
    bool in_frame, in_typed;
    VEC(struct waiting) in_frames, in_variables;
    bool cancelled;
};

static uint32_t add_root(struct builder *builder, struct root first, struct range range,
                         struct variable variable, enum root_rank rank)
{
    vec_push(builder->origins, (struct origin){first, range});
    variable.detail = builder->origins->count;
    return graph_add_root(builder->graph, variable, rank);
}

// Without what compilers and linkers add: "log[abi:cxx11]", "cache.2", "cache.lto_priv.0",
// "stdout@GLIBC_2.2.5".
static char *symbol_name(const struct symbol *symbol)
{
    char *name = symbol_demangle(symbol->name);
    for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
    char *suffix = strstr(name, ".lto_priv.") ?: strstr(name, ".llvm.") ?: strchr(name, '@');
    char *dot = strrchr(name, '.');
    if (!suffix && dot && isdigit((unsigned char)dot[1]))
        suffix = dot;
    if (suffix && suffix != name)
        *suffix = '\0';
    return name;
}

static void add_type(struct builder *builder, struct module *module, uint64_t linked)
{
    if (!builder->fields || module_is_system_library(module))
        return;
    const struct data_types *types = fields_types(builder->fields, module);
    Dwarf_Die *type = types ? data_type_of_variable(types, linked) : NULL;
    builder->cancelled |= !types;
    builder->in_typed = type;
    if (type)
        fields_add(builder->fields, types, type, builder->current.node, builder->current.range);
}

static void enter_module(struct builder *builder, struct module *module, struct root root)
{
    uint64_t linked = root.where - module->bias;
    const char *file = text_basename(module->path);
    bool library = module_is_system_library(module);
    const struct symbol *symbol = symtab_at(module_symtab(module), linked);
    if (!symbol && builder->fields && !library)
        symbol = symtab_at(debug_info_symtab(module), linked);
    scoped_free char *name = symbol ? symbol_name(symbol) : xasprintf("%s+%#lx", file, linked);
    scoped_free char *group = library ? xasprintf("variables of %s", file) : NULL;
    if (symbol && library)
        text_append(&name, " (%s)", file);
    uint64_t start = symbol ? module->bias + symbol->address : root.where;
    struct range range = {start, MAX(start + (symbol ? symbol->size : 0), root.where + WORD)};
    // The end of the data segment owns nothing, though the heap may have grown past it since it was read.
    if (symbol && strcmp(symbol->name, "__curbrk") == 0) {
        builder->current = (struct span){range, NO_NODE};
        return;
    }
    struct variable variable = {
        .name = name, .group = group, .library = library, .address = symbol ? 0 : root.where};
    builder->current = (struct span){range, add_root(builder, root, range, variable, RANK_VARIABLE)};
    if (symbol)
        add_type(builder, module, symbol->address);
}

static void enter_thread(struct builder *builder, const struct thread_part *part, struct root root)
{
    scoped_free char *own = part->symbol ? symbol_name(part->symbol) : xstrdup(part->function ?: "");
    scoped_free char *name = xasprintf("thread %s%s%s", part->thread, *own ? ": " : "", own);
    scoped_free char *group = xasprintf("threads%s%s", *own ? ": " : "", own);
    // The fields of a thread-local are named without the thread, so that those of all threads are one row.
    struct variable variable = {
        .name = part->symbol ? own : name, .group = part->symbol ? NULL : group, .described = !part->symbol};
    builder->current = (struct span){part->range, add_root(builder, root, part->range, variable,
                                                           part->symbol ? RANK_VARIABLE : RANK_STACK)};
    builder->in_frame = !part->symbol;
    struct modules *modules = builder->scan->space->modules;
    if (part->symbol)
        add_type(builder, modules_at(modules, modules->entry), part->symbol->address | DATA_THREAD_LOCAL);
}

// Up to the next part of a thread, which may lie in the same mapping.
static void enter_mapping(struct builder *builder, struct root root)
{
    const struct mapping *mapping = maps_find(&builder->scan->space->smaps.maps, root.where);
    size_t before = vec_count_up_to(&builder->parts, range.start, root.where);
    struct range range = {root.where, mapping ? mapping->end : root.where + WORD};
    if (before < builder->parts.count)
        range.end = MIN(range.end, builder->parts.items[before].range.start);
    bool named = mapping && *mapping->path;
    scoped_free char *name =
        named ? xasprintf("mapping %s", mapping->path)
              : xasprintf("anonymous memory at %#lx", mapping ? mapping->start : root.where);
    struct variable variable = {
        .name = name, .group = named ? NULL : "anonymous mappings", .library = true, .described = true};
    builder->current = (struct span){range, add_root(builder, root, range, variable, RANK_RUNTIME)};
}

static void enter(struct builder *builder, struct root root)
{
    const struct thread_part *part = range_find(&builder->parts, root.where);
    const struct space *space = builder->scan->space;
    struct module *module = modules_owner_at(space->modules, &space->smaps.maps, root.where);
    builder->in_frame = builder->in_typed = false;
    if (part)
        enter_thread(builder, part, root);
    else if (module)
        enter_module(builder, module, root);
    else
        enter_mapping(builder, root);
}

static uint32_t variable_outside_memory(struct builder *builder, struct root root)
{
    uint64_t key = root.where << 2 | root.kind;
    if (!map_get(&builder->outside_memory, key)) {
        scoped_free char *name = root_describe(builder->scan, root);
        struct variable variable = {.name = name,
                                    .described = true,
                                    .group = root.kind == ROOT_REGISTER ? "threads' registers"
                                                                        : "epoll descriptors"};
        uint32_t node = add_root(builder, root, (struct range){0}, variable, RANK_RUNTIME);
        map_put(&builder->outside_memory, key, (void *)(node + 1UL));
    }
    return (uint32_t)((uintptr_t)map_get(&builder->outside_memory, key) - 1);
}

// One that leads into a module is no block's, and is not worth a variable.
static void add_loose(struct builder *builder, struct root root)
{
    if (builder->loose->list.count >= builder->loose->limit ||
        modules_at(builder->scan->space->modules, root.word))
        return;
    if (!range_holds(builder->current.range, root.where))
        enter(builder, root);
    loose_pointers_add(builder->loose, (struct loose_pointer){root.word, root.where, builder->current.node});
}

static void add_pointer(void *context, struct root root, uint32_t block)
{
    struct builder *builder = context;
    if (block == NO_BLOCK) {
        add_loose(builder, root);
        return;
    }
    uint32_t strength = pointer_strength(&builder->recent, builder->graph->blocks, block,
                                         root.kind == ROOT_MEMORY ? root.where : 0, root.word);
    if (root.kind != ROOT_MEMORY) {
        graph_add_edge(builder->graph, variable_outside_memory(builder, root), block, strength);
        return;
    }
    if (!range_holds(builder->current.range, root.where))
        enter(builder, root);
    struct waiting waiting = {root.where, builder->current.node, (block + 1) | strength};
    if (builder->in_frame)
        vec_push(&builder->in_frames, waiting);
    else if (builder->in_typed)
        vec_push(&builder->in_variables, waiting);
    else
        graph_add_edge(builder->graph, waiting.variable, block, strength);
}

// A pointer that was passed down from call to call is the outermost frame's.
static void add_frame_edges(struct builder *builder)
{
    SCOPED(map_deinit) struct map seen = {0};
    for (size_t i = builder->in_frames.count; i--;) {
        const struct waiting *pointer = &builder->in_frames.items[i];
        const struct thread_part *part = range_find(&builder->parts, pointer->where);
        uint64_t key = (uint64_t)part->tid << 32 | pointer->link;
        if (!map_get(&seen, key))
            graph_add_edge(builder->graph, pointer->variable, edge_target(pointer->link),
                           pointer->link & EDGE_WEAK);
        map_put(&seen, key, builder);
    }
}

bool variables_add(struct graph *graph, struct heap_scan *scan, struct fields *fields, origin_list *origins,
                   struct loose_pointers *loose)
{
    struct builder builder = {
        .graph = graph, .scan = scan, .fields = fields, .origins = origins, .loose = loose};
    thread_parts_find(&builder.parts, scan, fields);
    bool ok = roots_each(scan, add_pointer, &builder) && !builder.cancelled;
    if (fields)
        fields_divide(fields);
    vec_each (pointer, &builder.in_variables)
        graph_add_edge(graph, fields_find(fields, pointer->where, pointer->variable),
                       edge_target(pointer->link), pointer->link & EDGE_WEAK);
    add_frame_edges(&builder);
    thread_parts_deinit(&builder.parts);
    map_deinit(&builder.outside_memory);
    vec_deinit(&builder.in_frames);
    vec_deinit(&builder.in_variables);
    return ok;
}
