// Breadth first, so that a block which several variables lead to gets the shortest name.
#include "heap/holding/fields.h"

#define DEPTH_MAX 4
#define FIELDS_MAX 200000

// A variable or a field, and the type that it was declared with.
struct structure {
    const struct data_types *types;
    Dwarf_Die type;
    struct range range;
    uint32_t node;
    unsigned depth;
    size_t parent;     // in `structures`, plus 1
    const void *owner; // the DWARF of the structure that it is a field of
};

const struct data_types *fields_types(struct fields *fields, struct module *module)
{
    struct data_types *types = map_get(&fields->types, (uint64_t)module);
    if (types)
        return types;
    map_put(&fields->types, (uint64_t)module, types = xcalloc(1, sizeof *types));
    return data_types_read(types, module) ? types : NULL;
}

void fields_add(struct fields *fields, const struct data_types *types, Dwarf_Die *type, uint32_t node,
                struct range range)
{
    if (node == NO_NODE)
        return;
    scoped_free char *name = data_type_name(type);
    graph_variable(fields->graph, node)->type = graph_keep(fields->graph, name);
    vec_push(&fields->structures,
             (struct structure){.types = types, .type = *type, .range = range, .node = node});
}

// Whether a structure of this type is above the field at `index` already: then it is one more link of a list.
static bool recurs(const struct fields *fields, size_t index, const Dwarf_Die *type)
{
    for (size_t at = index + 1; at; at = fields->structures.items[at - 1].parent)
        if (fields->structures.items[at - 1].owner == type->addr)
            return true;
    return false;
}

static bool is_zero(struct space *space, struct range range)
{
    for (uint64_t at = round_up(range.start, WORD); at + WORD <= range.end; at += WORD)
        if (at - range.start > KIB || space_word(space, at))
            return false;
    return true;
}

// Adds the members of `type`, which lies in `range` and has the edges of `node`. False if it has none.
static bool add_members(struct fields *fields, size_t index, Dwarf_Die *type, struct range range,
                        uint32_t node, const char *separator)
{
    struct structure outer = fields->structures.items[index];
    struct variable variable = *graph_variable(fields->graph, outer.node);
    scoped_vec data_member_list members = {0};
    data_type_members(outer.types, type, &members);
    uint64_t taken = 0;
    vec_each (member, &members) {
        if (member->offset < taken || member->size > range_bytes(range) ||
            member->offset > range_bytes(range) - member->size)
            continue;
        taken = member->offset + member->size;
        struct structure field = {.types = outer.types,
                                  .type = member->type,
                                  .range = {range.start + member->offset, range.start + taken},
                                  .depth = outer.depth + 1,
                                  .parent = index + 1,
                                  .owner = type->addr};
        Dwarf_Die pointee, element = data_type_element(&member->type);
        if (is_zero(fields->space, field.range) ||
            (data_type_pointee(outer.types, &element, &pointee, &(uint64_t){0}) &&
             (pointee.addr == type->addr || recurs(fields, index, &pointee))))
            continue;
        scoped_free char *name = xasprintf("%s%s%s", variable.name, separator, member->name);
        scoped_free char *type_name = data_type_name(&member->type);
        field.node = graph_add_variable(
            fields->graph, (struct variable){.name = name, .type = type_name, .library = variable.library});
        graph_add_edge(fields->graph, node, field.node, 0);
        if (field.node != NO_NODE)
            vec_push(&fields->structures, field);
    }
    return members.count;
}

static void follow_pointer(struct fields *fields, size_t index)
{
    struct structure pointer = fields->structures.items[index];
    Dwarf_Die pointee;
    uint64_t offset = 0;
    if (!data_type_pointee(pointer.types, &pointer.type, &pointee, &offset))
        return;
    uint64_t address = space_word(fields->space, pointer.range.start + offset),
             size = data_type_size(&pointee);
    uint32_t block = blocks_find(fields->graph->blocks, address);
    if (block == NO_BLOCK || map_get(&fields->block_types, block))
        return;
    // In an array, the first element's fields would tell only part of the story.
    uint64_t room = blocks_range(fields->graph->blocks, block).end - address;
    if (room < size || room >= 2 * size + 2 * WORD)
        return;
    scoped_free char *name = data_type_name(&pointee) ?: data_type_name(&pointer.type);
    map_put(&fields->block_types, block,
            (void *)(uintptr_t)graph_add_type(fields->graph, name ?: "struct", 0));
    add_members(fields, index, &pointee, (struct range){address, address + size}, block, "->");
}

void fields_divide(struct fields *fields)
{
    for (size_t i = 0; i < fields->structures.count; i++) {
        struct structure structure = fields->structures.items[i];
        bool goes_on = structure.depth < DEPTH_MAX && fields->structures.count < FIELDS_MAX;
        if (goes_on && add_members(fields, i, &structure.type, structure.range, structure.node, "."))
            continue;
        if (structure.depth)
            vec_push(&fields->spans, (struct span){structure.range, structure.node});
        if (goes_on)
            follow_pointer(fields, i);
    }
    vec_deinit(&fields->structures);
    vec_sort(&fields->spans, range_compare);
}

uint32_t fields_find(const struct fields *fields, uint64_t address, uint32_t whole)
{
    const struct span *span = range_find(&fields->spans, address);
    return span ? span->node : whole;
}

void fields_deinit(struct fields *fields)
{
    map_each (entry, &fields->types) {
        data_types_deinit(entry->value);
        free(entry->value);
    }
    map_deinit(&fields->types);
    map_deinit(&fields->block_types);
    vec_deinit(&fields->spans);
    vec_deinit(&fields->structures);
}
