#include "jvm/graph/variables.h"

#include "jvm/wire/names.h"

#include <string.h>

struct builder {
    struct java_heap *heap;
    struct graph *graph;
    struct map *details;
    struct map statics; // by the node of a ThreadLocal: the variable that holds it, plus 1
    struct map roots;   // by name: the node, plus 1
};

// Roots of one name are one.
static uint32_t root_named(struct builder *builder, struct variable variable, enum root_rank rank)
{
    uint64_t key = (uint64_t)graph_keep(builder->graph, variable.name);
    uint32_t node = (uint32_t)(uintptr_t)map_get(&builder->roots, key) - 1;
    if (node == NO_NODE && (node = graph_add_root(builder->graph, variable, rank)) != NO_NODE)
        map_put(&builder->roots, key, (void *)(uintptr_t)(node + 1));
    return node;
}

static void add_runtime_root(struct builder *builder, const char *name, uint32_t node)
{
    struct variable variable = {.name = name, .library = true, .described = true};
    graph_add_edge(builder->graph, root_named(builder, variable, RANK_RUNTIME), node, 0);
}

static bool is_pinned(const struct builder *builder, uint32_t node)
{
    return builder->heap->nodes.items[node].pinned;
}

// A class and its loader keep each other alive. So a static field can hang under the loader, where it is
// part of whatever leaks the loader.
static void add_static(struct builder *builder, const struct heap_class *class, struct reference *reference)
{
    struct java_heap *heap = builder->heap;
    const struct heap_class *owner = NULL;
    const struct heap_field *field = heap_field_at(heap, class, reference->index, &owner);
    if (!field || is_pinned(builder, reference->to))
        return;
    scoped_free char *name = xasprintf("%s.%s", class->name, field->name);
    struct variable variable = {.name = name, .type = field->type, .library = name_is_library(class->name)};
    uint32_t node = class->permanent ? graph_add_root(builder->graph, variable, RANK_VARIABLE)
                                     : graph_add_variable(builder->graph, variable);
    if (!class->permanent)
        graph_add_edge(builder->graph, class->loader, node, 0);
    graph_add_edge(builder->graph, node, reference->to, 0);
    reference->replaced = true;
    if (node != NO_NODE && heap_class_is(heap, heap_class_of(heap, reference->to), "java.lang.ThreadLocal"))
        map_put(&builder->statics, reference->to, (void *)(uintptr_t)(node + 1));
}

static void pin(struct builder *builder, uint32_t node)
{
    if (node == NO_NODE || is_pinned(builder, node))
        return;
    builder->heap->nodes.items[node].pinned = true;
    add_runtime_root(builder, "loaded classes", node);
}

static void add_classes(struct builder *builder)
{
    struct java_heap *heap = builder->heap;
    for (uint32_t node = 0; node < heap->class_count; node++) {
        struct heap_class *class = &heap->classes[node];
        class->permanent =
            class->loader == NO_NODE || name_is_permanent_loader(heap_class_of(heap, class->loader)->name);
        if (class->permanent) {
            pin(builder, node);
            pin(builder, class->loader);
        } else {
            graph_add_edge(builder->graph, class->loader, node, 0);
            graph_add_edge(builder->graph, node, class->loader, 0);
        }
    }
    for (uint32_t node = 0; node < heap->class_count; node++)
        heap_each_reference (reference, heap, node)
            if (reference->kind == REFERENCE_STATIC)
                add_static(builder, &heap->classes[node], reference);
}

// Takes over `text`.
static void add_detail(struct builder *builder, uint32_t variable, uint32_t node, char *text)
{
    scoped_free char *detail = text;
    map_put(builder->details, pair_key(variable, node), (void *)graph_keep(builder->graph, detail));
}

// One variable has the values of all threads.
static void add_thread_local(struct builder *builder, uint32_t entry, const char *thread)
{
    struct java_heap *heap = builder->heap;
    struct reference *value = heap_reference(heap, entry, "value");
    if (!value || is_pinned(builder, value->to))
        return;
    uintptr_t holder = (uintptr_t)map_get(&builder->statics, heap_follow(heap, entry, "referent"));
    const struct variable *field = holder ? graph_variable(builder->graph, (uint32_t)holder - 1) : NULL;
    const char *type = heap_class_of(heap, value->to)->name;
    scoped_free char *name =
        field ? xasprintf("thread-local %s", field->name) : xasprintf("thread-local of type %s", type);
    struct variable variable = {
        .name = name, .library = field ? field->library : name_is_library(type), .described = !field};
    uint32_t root = root_named(builder, variable, RANK_VARIABLE);
    graph_add_edge(builder->graph, root, value->to, 0);
    add_detail(builder, root, value->to, xasprintf("%s in thread %s", name, thread));
    value->replaced = true;
}

static void add_thread(struct builder *builder, uint32_t node, const char *thread)
{
    static const char *const maps[] = {"threadLocals", "inheritableThreadLocals"};
    struct java_heap *heap = builder->heap;
    scoped_free char *name = xasprintf("thread %s", thread);
    struct variable variable = {.name = name, .group = "threads", .library = true, .described = true};
    graph_add_edge(builder->graph, root_named(builder, variable, RANK_STACK), node, 0);
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        uint32_t table = heap_follow(heap, heap_follow(heap, node, maps[i]), "table");
        heap_each_reference (entry, heap, table)
            if (entry->kind == REFERENCE_ELEMENT)
                add_thread_local(builder, entry->to, thread);
    }
}

static const struct frame *frame_of(const struct java_heap *heap, const struct heap_root *root)
{
    return root->frame < heap->frames.count ? &heap->frames.items[root->frame] : NULL;
}

static bool is_authored(const struct frame *frame)
{
    return frame && !name_is_library(frame->function);
}

// JVMTI lists no virtual threads, so those have no names here.
static void add_local(struct builder *builder, const struct heap_root *root)
{
    const struct frame *frame = frame_of(builder->heap, root);
    const char *thread_name = map_get(&builder->heap->thread_names, root->thread);
    scoped_free char *thread = thread_name ? xasprintf("thread %s", thread_name) : xstrdup("unnamed threads");
    scoped_free char *code =
        frame ? xasprintf("%s()", strrchr(frame->function, '.') + 1) : xstrdup("native code");
    scoped_free char *name = xasprintf("%s: %s", thread, code), *group = xasprintf("threads: %s", code);
    struct variable variable = {
        .name = name, .group = group, .library = !is_authored(frame), .described = true};
    uint32_t node = root_named(builder, variable, RANK_STACK);
    graph_add_edge(builder->graph, node, root->node, 0);
    scoped_free char *place = frame ? frame_describe(frame) : NULL;
    if (place)
        add_detail(builder, node, root->node, xasprintf("%s: %s", thread, place));
}

// An object that is passed down a stack is held by the outermost frame that the program's author wrote. The
// walk reports a stack from the innermost frame on.
static void add_locals(struct builder *builder, bool authored, struct map *held)
{
    struct java_heap *heap = builder->heap;
    for (size_t i = heap->roots.count; i--;) {
        const struct heap_root *root = &heap->roots.items[i];
        if ((root->kind != EDGE_STACK && root->kind != EDGE_JNI_LOCAL) || is_pinned(builder, root->node) ||
            map_get(held, pair_key(root->thread, root->node)) ||
            is_authored(frame_of(heap, root)) != authored)
            continue;
        add_local(builder, root);
        map_put(held, pair_key(root->thread, root->node), builder);
    }
}

void java_variables_add(struct java_heap *heap, struct map *details)
{
    struct builder builder = {.heap = heap, .graph = heap->graph, .details = details};
    map_each (thread, &heap->thread_names)
        heap->nodes.items[thread->key].pinned = true;
    add_classes(&builder);
    map_each (thread, &heap->thread_names)
        add_thread(&builder, (uint32_t)thread->key, thread->value);
    SCOPED(map_deinit) struct map held = {0};
    add_locals(&builder, true, &held);
    add_locals(&builder, false, &held);
    vec_each (root, &heap->roots)
        if (root->kind >= EDGE_JNI_GLOBAL && !is_pinned(&builder, root->node))
            add_runtime_root(&builder,
                             root->kind == EDGE_JNI_GLOBAL ? "JNI global references" : "the JVM itself",
                             root->node);
    map_deinit(&builder.statics);
    map_deinit(&builder.roots);
}
