#include "ruby/graph/nodes.h"

#include "ruby/graph/owners.h"
#include "ruby/objects/class_names.h"

#include <string.h>

// The entry of a slot is its node plus 1, with these flags; or 0.
#define PERMANENT (1U << 31)
#define SUMMED (1U << 30)
#define TAKEN (1U << 29) // its edges have been added, or are next

// Where most objects are summed, one that has only so many members gives them nodes, so they keep their
// names.
#define NAMED_MEMBERS_MAX 32
#define SUMMING_DEPTH_MAX 32

void nodes_add_page(struct build *build, const struct ruby_page *page)
{
    struct indexed_page *indexed = xcalloc(1, sizeof *indexed + page->slots * sizeof *indexed->entries);
    indexed->page = *page;
    free(map_get(&build->pages, page->address));
    map_put(&build->pages, page->address, indexed);
    build->page_range.start = MIN(build->page_range.start ?: UINT64_MAX, page->address);
    build->page_range.end = MAX(build->page_range.end, page->address + build->reader.layout->page_bytes);
    owners_hide(build, ruby_word(&build->reader, page->address)); // its record points at its first slot
    owners_hide(build, page->address);
}

void nodes_deinit(struct build *build)
{
    map_each (entry, &build->pages)
        free(entry->value);
    map_deinit(&build->pages);
    map_deinit(&build->types);
    vec_deinit(&build->summed);
    map_deinit(&build->guessed);
    vec_deinit(&build->deferred);
    vec_deinit(&build->next);
}

struct indexed_slot {
    uint32_t *entry; // NULL if there is no such slot
    uint64_t bytes;
};

static uint64_t page_address(const struct build *build, uint64_t value)
{
    return value & ~(build->reader.layout->page_bytes - 1ULL);
}

static struct indexed_slot slot_at(const struct build *build, uint64_t value)
{
    struct indexed_page *indexed = value % WORD == 0 && range_holds(build->page_range, value)
                                       ? map_get(&build->pages, page_address(build, value))
                                       : NULL;
    if (!indexed)
        return (struct indexed_slot){0};
    const struct ruby_page *page = &indexed->page;
    uint32_t offset = (uint32_t)(value - page->address - page->first), bytes = (uint32_t)page->slot_bytes;
    return offset % bytes == 0 && offset / bytes < page->slots
               ? (struct indexed_slot){&indexed->entries[offset / bytes], bytes}
               : (struct indexed_slot){0};
}

static uint32_t node_in(uint32_t entry)
{
    return (entry & ~(PERMANENT | SUMMED | TAKEN)) - 1;
}

uint32_t nodes_find(const struct build *build, uint64_t value)
{
    struct indexed_slot slot = slot_at(build, value);
    return slot.entry ? node_in(*slot.entry) : NO_NODE;
}

static uint32_t type_of(struct build *build, uint64_t klass)
{
    uint32_t type = (uint32_t)(uintptr_t)map_get(&build->types, klass + 1);
    if (type)
        return type;
    scoped_free char *name = ruby_class_name(&build->reader, klass);
    type = graph_add_type(&build->graph, name, strcmp(name, INTERNAL_TYPE) ? 0 : NODE_RUNTIME);
    map_put(&build->types, klass + 1, (void *)(uintptr_t)type);
    return type;
}

static void set_size_and_type(struct build *build, uint32_t node, struct ruby_object *object)
{
    struct ruby_buffers buffers = ruby_buffers_of(&build->reader, object);
    uint32_t type = type_of(build, buffers.bytes ? ruby_class_of_contents(&build->reader, object)
                                                 : ruby_class_of(object));
    graph_node(&build->graph, node)->type = type & 0xffffff;
    graph_node(&build->graph, node)->size = 0;
    owners_add_bytes(build, node, object->slot_bytes + buffers.bytes);
    owners_claim_buffers(build, node, &buffers);
}

uint32_t nodes_add(struct build *build, struct ruby_object *object)
{
    struct indexed_slot slot = slot_at(build, object->address);
    uint32_t node =
        slot.entry ? graph_add_object(&build->graph, object->address, 0, type_of(build, 0)) : NO_NODE;
    if (node == NO_NODE)
        return NO_NODE;
    *slot.entry = node + 1;
    set_size_and_type(build, node, object);
    return node;
}

bool nodes_read(struct build *build, uint32_t node, struct ruby_object *object)
{
    uint64_t address = graph_id(&build->graph, node), bytes = slot_at(build, address).bytes;
    if (!bytes || !ruby_slot_read(&build->reader, address, bytes, object))
        return false;
    if (ruby_is_plain(object))
        set_size_and_type(build, node, object);
    return true;
}

static void take_soon(struct build *build, uint32_t *entry)
{
    if (*entry && !(*entry & (TAKEN | SUMMED))) {
        *entry |= TAKEN;
        vec_push(&build->next, node_in(*entry));
    }
}

uint32_t nodes_take_next(struct build *build)
{
    for (; !build->next.count && build->swept < graph_count(&build->graph); build->swept++) {
        uint32_t *entry = graph_variable(&build->graph, build->swept)
                              ? NULL
                              : slot_at(build, graph_id(&build->graph, build->swept)).entry;
        if (entry)
            take_soon(build, entry);
    }
    return build->next.count ? build->next.items[--build->next.count] : NO_NODE;
}

static void sum_into(struct build *build, uint32_t node, uint32_t *entry, struct ruby_object *object)
{
    struct ruby_buffers buffers = ruby_buffers_of(&build->reader, object);
    *entry = (node + 1) | SUMMED;
    owners_add_bytes(build, node, object->slot_bytes + buffers.bytes);
    while (build->summed.count <= node)
        vec_push(&build->summed, 0);
    build->summed.items[node]++;
}

// An object that is newer than the walk may be all that leads to older ones, so it gets a node now. So does
// its page, if a reference that is certain leads there.
static struct indexed_slot find_slot(struct build *build, uint64_t value, bool certain)
{
    struct indexed_slot slot = slot_at(build, value);
    struct ruby_page page = {.address = page_address(build, value)};
    if (slot.entry || !certain || value % WORD || !page.address || map_get(&build->pages, page.address))
        return slot;
    space_forget(&build->reader.space, page.address, WORD);
    if (!ruby_page_read(build->reader.layout, &build->reader.space, &page))
        return slot;
    nodes_add_page(build, &page);
    return slot_at(build, value);
}

static bool read_new(struct build *build, uint64_t value, struct indexed_slot slot, bool certain,
                     struct ruby_object *object)
{
    if (ruby_slot_read(&build->reader, value, slot.bytes, object))
        return true;
    if (!certain)
        return false;
    space_forget(&build->reader.space, value, slot.bytes);
    return ruby_slot_read(&build->reader, value, slot.bytes, object);
}

struct referrer {
    struct build *build;
    uint32_t node, flags;
    bool certain;     // the values are references, and not just words
    uint64_t members; // so far
    unsigned depth;   // of the summed object whose members they are
};

static void refer_to_members(struct referrer referrer, const struct ruby_object *object);

static bool should_sum(const struct referrer *referrer, const struct ruby_object *object)
{
    const struct build *build = referrer->build;
    return build->node_limit && ruby_is_plain(object) && !graph_variable(&build->graph, referrer->node) &&
           (referrer->depth || referrer->members > NAMED_MEMBERS_MAX ||
            graph_count(&build->graph) >= build->node_limit);
}

static void sum_with_members(const struct referrer *referrer, uint32_t *entry, struct ruby_object *object)
{
    struct build *build = referrer->build;
    sum_into(build, referrer->node, entry, object);
    if (referrer->depth == SUMMING_DEPTH_MAX)
        vec_push(&build->deferred, object->address);
    else
        refer_to_members((struct referrer){build, referrer->node, .depth = referrer->depth + 1}, object);
}

static bool refer(struct referrer *referrer, uint64_t value)
{
    struct build *build = referrer->build;
    struct indexed_slot slot = find_slot(build, value, referrer->certain);
    if (!slot.entry || referrer->node == NO_NODE)
        return false;
    referrer->members++;
    if (!*slot.entry) {
        struct ruby_object object;
        if (!read_new(build, value, slot, referrer->certain, &object))
            return false;
        if (should_sum(referrer, &object))
            sum_with_members(referrer, slot.entry, &object);
        else
            nodes_add(build, &object);
    }
    if (referrer->certain && referrer->members <= NAMED_MEMBERS_MAX)
        take_soon(build, slot.entry);
    graph_add_edge(&build->graph, referrer->node, node_in(*slot.entry),
                   *slot.entry & (PERMANENT | SUMMED) ? EDGE_WEAK : referrer->flags);
    return true;
}

bool nodes_refer(struct build *build, uint32_t from, uint64_t value, uint32_t flags)
{
    return refer(&(struct referrer){build, from, flags, .certain = true}, value);
}

bool nodes_refer_to_word(struct build *build, uint32_t from, uint64_t word, uint32_t flags)
{
    return refer(&(struct referrer){build, from, flags, .certain = false}, word);
}

void nodes_refer_to_words(struct build *build, uint32_t from, uint64_t address, uint64_t count,
                          uint32_t flags)
{
    struct referrer referrer = {build, from, flags, .certain = false};
    cursor_each (word, cursor_on_words(&build->reader, address, count))
        refer(&referrer, word.value);
}

static bool refer_to_member(void *context, struct member member)
{
    refer(context, member.value);
    return true;
}

// An edge from every object to its class would take memory and say nothing, if the class is permanent.
static void refer_to_members(struct referrer referrer, const struct ruby_object *object)
{
    struct build *build = referrer.build;
    struct indexed_slot klass = slot_at(build, ruby_class_of(object));
    referrer.certain = true;
    if (klass.entry && !(*klass.entry & PERMANENT))
        refer(&referrer, ruby_class_of(object));
    if (object->type == T_HASH && map_get(&build->thread_tables, object->address))
        referrer.flags = EDGE_WEAK;
    ruby_members_each(&build->reader, object, refer_to_member, &referrer);
}

void nodes_refer_to_members(struct build *build, uint32_t from, const struct ruby_object *object)
{
    refer_to_members((struct referrer){.build = build, .node = from}, object);
}

void nodes_follow_deferred(struct build *build)
{
    while (build->deferred.count) {
        uint64_t value = build->deferred.items[--build->deferred.count];
        struct ruby_object object;
        if (ruby_slot_read(&build->reader, value, slot_at(build, value).bytes, &object))
            refer_to_members((struct referrer){build, nodes_find(build, value), .depth = 1}, &object);
    }
}

void nodes_sum_rest(struct build *build)
{
    uint32_t rest = NO_NODE;
    map_each (entry, &build->pages) {
        struct indexed_page *indexed = entry->value;
        const struct ruby_page *page = &indexed->page;
        for (uint64_t i = 0, at = page->address + page->first; i < page->slots; i++, at += page->slot_bytes) {
            struct ruby_object object;
            if (indexed->entries[i] || !ruby_slot_read(&build->reader, at, page->slot_bytes, &object))
                continue;
            if (rest == NO_NODE)
                rest = nodes_add(build, &object);
            else
                sum_into(build, rest, &indexed->entries[i], &object);
        }
    }
}

void nodes_set_permanent(struct build *build, uint64_t value)
{
    struct indexed_slot slot = slot_at(build, value);
    struct ruby_object object;
    if (slot.entry && !*slot.entry && ruby_slot_read(&build->reader, value, slot.bytes, &object))
        nodes_add(build, &object);
    if (slot.entry && *slot.entry) {
        *slot.entry |= PERMANENT;
        take_soon(build, slot.entry);
    }
}

void nodes_hold_permanent(struct build *build, uint32_t from, uint64_t value)
{
    graph_add_edge(&build->graph, from, nodes_find(build, value), 0);
}
