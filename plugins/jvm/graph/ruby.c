#include "jvm/graph/ruby.h"

#include "base/text.h"
#include "base/units.h"
#include "jvm/objects/jruby.h"
#include "jvm/objects/values.h"

#include <string.h>

#define NAME_CHARS_MAX 256

typedef VEC(uint32_t) node_list;

// Moves the references of `holder` to `owner`, with these flags.
static void replace_references(struct java_heap *heap, uint32_t holder, uint32_t owner, uint32_t flags)
{
    heap_each_reference (reference, heap, holder) {
        if (reference->replaced || heap->nodes.items[reference->to].pinned)
            continue;
        graph_add_edge(heap->graph, owner, reference->to, flags);
        reference->replaced = true;
    }
}

// What matters in one Java class. The indexes are JVMTI's, or NO_FIELD unless its instances are Ruby objects.
struct layout {
    uint32_t meta_class, variables;
    bool caches_constant; // for one place in the code
};

// `metas` gets each Ruby class that has an instance, singleton classes included.
static void visit_objects(struct java_heap *heap, const struct layout *layouts, struct map *metas)
{
    for (uint32_t node = 0; node < heap->nodes.count; node++) {
        const struct layout *layout = &layouts[heap->nodes.items[node].class];
        const struct reference *meta = heap_reference_at(heap, node, layout->meta_class),
                               *table = heap_reference_at(heap, node, layout->variables);
        if (meta)
            map_put(metas, meta->to, heap);
        if (table)
            replace_references(heap, table->to, node, 0);
        if (layout->caches_constant)
            replace_references(heap, node, node, EDGE_WEAK);
    }
}

// Turns the values of `metas` into the types of their instances.
static void name_classes(struct java_heap *heap, struct map *metas)
{
    SCOPED(map_deinit) struct map types = {0}; // by the id of the real class
    scoped_vec node_list reals = {0};
    map_each (meta, metas)
        vec_push(&reals, heap_follow(heap, (uint32_t)meta->key, "realClass"));
    heap_find_ids(heap, reals.items, reals.count);
    size_t place = 0;
    map_each (meta, metas) {
        uint64_t id = heap_known_id(heap, reals.items[place++]);
        if (id && !map_get(&types, id)) {
            scoped_free char *name = jruby_module_name(heap->mirror, id);
            map_put(&types, id, (void *)(uintptr_t)graph_add_type(heap->graph, name, 0));
        }
        meta->value = map_get(&types, id) ?: (void *)(uintptr_t)graph_add_type(heap->graph, JRUBY_OBJECT, 0);
    }
}

static void add_objects(struct java_heap *heap)
{
    scoped_free struct layout *layouts = xcalloc(heap->class_count + 1, sizeof *layouts);
    for (uint32_t i = 0; i <= heap->class_count; i++) {
        const struct heap_class *class = &heap->classes[i];
        bool is_ruby = heap_class_is(heap, class, JRUBY_OBJECT);
        layouts[i] = (struct layout){is_ruby ? heap_field_index(heap, class, "metaClass") : NO_FIELD,
                                     is_ruby ? heap_field_index(heap, class, "varTable") : NO_FIELD,
                                     strcmp(class->name, "org.jruby.runtime.opto.ConstantCache") == 0};
    }
    SCOPED(map_deinit) struct map metas = {0};
    visit_objects(heap, layouts, &metas);
    name_classes(heap, &metas);
    for (uint32_t node = 0; node < heap->nodes.count; node++) {
        const struct reference *meta =
            heap_reference_at(heap, node, layouts[heap->nodes.items[node].class].meta_class);
        if (meta)
            graph_node(heap->graph, node)->type = (uintptr_t)map_get(&metas, meta->to) & 0xffffff;
    }
}

struct binding {
    uint32_t module;       // NO_NODE for a global
    uint32_t name;         // a java.lang.String
    const char *separator; // between the module's name and that
    struct reference *value;
};

struct namespaces {
    struct java_heap *heap;
    uint32_t object_class;
    node_list modules; // that constants lead to, from Object on
    struct map seen;
    VEC(struct binding) bindings;
};

static bool is_immediate(const struct heap_class *class)
{
    static const char *const prefixes[] = {"org.jruby.RubyFixnum", "org.jruby.RubyFloat",
                                           "org.jruby.RubySymbol", "org.jruby.RubyNil",
                                           "org.jruby.RubyBoolean"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(class->name, prefixes[i]))
            return true;
    return false;
}

static void add_module(struct namespaces *spaces, uint32_t module)
{
    if (module == NO_NODE || map_get(&spaces->seen, module))
        return;
    map_put(&spaces->seen, module, spaces);
    vec_push(&spaces->modules, module);
}

static void add_binding(struct namespaces *spaces, struct binding binding)
{
    const struct heap_class *class = binding.value ? heap_class_of(spaces->heap, binding.value->to) : NULL;
    if (class && heap_class_is(spaces->heap, class, "org.jruby.RubyModule"))
        add_module(spaces, binding.value->to);
    else if (class && binding.name != NO_NODE && !is_immediate(class))
        vec_push(&spaces->bindings, binding);
}

// `map` is a ConcurrentHashMap by name. `fields` lead from its values to Ruby's, and end with NULL.
static void read_table(struct namespaces *spaces, uint32_t map, const char *const *fields,
                       struct binding binding)
{
    struct java_heap *heap = spaces->heap;
    uint32_t table = heap_follow(heap, map, "table");
    heap_each_reference (bin, heap, table) {
        uint32_t tree = heap_follow(heap, bin->to, "first");
        for (uint32_t entry = tree != NO_NODE ? tree : bin->to;
             entry != NO_NODE && !map_get(&spaces->seen, entry); entry = heap_follow(heap, entry, "next")) {
            map_put(&spaces->seen, entry, spaces);
            binding.name = heap_follow(heap, entry, "key");
            binding.value = heap_reference(heap, entry, "val");
            for (const char *const *field = fields; *field && binding.value; field++)
                binding.value = heap_reference(heap, binding.value->to, *field);
            add_binding(spaces, binding);
        }
    }
}

// The string that names the object's instance variable with this number, or NO_NODE.
static uint32_t variable_name(const struct java_heap *heap, uint32_t object, uint64_t number)
{
    uint32_t class = heap_follow(heap, heap_follow(heap, object, "metaClass"), "realClass");
    uint32_t names = heap_follow(heap, heap_follow(heap, class, "variableTableManager"), "variableNames");
    heap_each_reference (element, heap, names)
        if (element->kind == REFERENCE_ELEMENT && element->index == number)
            return element->to;
    return NO_NODE;
}

static void read_module(struct namespaces *spaces, uint32_t module)
{
    struct java_heap *heap = spaces->heap;
    read_table(spaces, heap_follow(heap, module, "constants"), (const char *[]){"value", NULL},
               (struct binding){.module = module, .separator = "::"});
    read_table(spaces, heap_follow(heap, module, "classVariables"), (const char *[]){NULL},
               (struct binding){.module = module, .separator = "."});
    uint32_t table = heap_follow(heap, module, "varTable");
    heap_each_reference (element, heap, table)
        add_binding(spaces, (struct binding){.module = module,
                                             .name = variable_name(heap, module, element->index),
                                             .separator = ".",
                                             .value = element});
}

// Object's name is no part of its constants'. NULL if the name has been collected.
static char *binding_name(const struct namespaces *spaces, const struct binding *binding, const char *module)
{
    const struct java_heap *heap = spaces->heap;
    scoped_free char *own = string_text(heap->mirror, heap_known_id(heap, binding->name), NAME_CHARS_MAX);
    bool bare =
        binding->module == NO_NODE || (binding->module == spaces->object_class && *binding->separator == ':');
    return !own || bare ? TAKE(own) : xasprintf("%s%s%s", module, binding->separator, own);
}

// They hang under `owner`, or with NO_NODE are roots.
static void add_variables(const struct namespaces *spaces, uint32_t owner)
{
    struct java_heap *heap = spaces->heap;
    scoped_vec node_list wanted = {0};
    vec_each (binding, &spaces->bindings) {
        vec_push(&wanted, binding->module);
        vec_push(&wanted, binding->name);
    }
    heap_find_ids(heap, wanted.items, wanted.count);
    scoped_free char *module = NULL;
    uint32_t named = NO_NODE;
    vec_each (binding, &spaces->bindings) {
        if (binding->module != named) {
            free(module);
            module = jruby_module_name(heap->mirror, heap_known_id(heap, named = binding->module));
        }
        scoped_free char *name = binding_name(spaces, binding, module);
        if (!name)
            continue;
        uint32_t node = owner == NO_NODE
                            ? graph_add_root(heap->graph, (struct variable){.name = name}, RANK_VARIABLE)
                            : graph_add_variable(heap->graph, (struct variable){.name = name});
        graph_add_edge(heap->graph, owner, node, 0);
        graph_add_edge(heap->graph, node, binding->value->to, 0);
        binding->value->replaced = true;
    }
}

// Every Ruby object leads to its class and on to the runtime, but it is not what keeps those alive.
static void pin_modules(const struct namespaces *spaces, uint32_t runtime)
{
    struct java_heap *heap = spaces->heap;
    struct variable variable = {.name = "Ruby's classes and code", .library = true, .described = true};
    uint32_t root = graph_add_root(heap->graph, variable, RANK_RUNTIME);
    for (size_t i = 0; i <= spaces->modules.count; i++) {
        uint32_t node = i ? spaces->modules.items[i - 1] : runtime;
        heap->nodes.items[node].pinned = true;
        graph_add_edge(heap->graph, root, node, 0);
    }
}

// One runtime of several may have been left behind, so only one that is `alone` counts as a root.
static void add_runtime(struct java_heap *heap, uint32_t runtime, bool alone)
{
    struct namespaces spaces = {.heap = heap, .object_class = heap_follow(heap, runtime, "objectClass")};
    add_module(&spaces, spaces.object_class);
    read_table(&spaces, heap_follow(heap, heap_follow(heap, runtime, "globalVariables"), "globalVariables"),
               (const char *[]){"accessor", "value", NULL}, (struct binding){.module = NO_NODE});
    for (size_t i = 0; i < spaces.modules.count; i++)
        read_module(&spaces, spaces.modules.items[i]);
    add_variables(&spaces, alone ? NO_NODE : runtime);
    if (alone)
        pin_modules(&spaces, runtime);
    vec_deinit(&spaces.modules);
    vec_deinit(&spaces.bindings);
    map_deinit(&spaces.seen);
}

void ruby_add(struct java_heap *heap)
{
    const char *runtime_name = graph_keep(heap->graph, "org.jruby.Ruby");
    scoped_vec node_list runtimes = {0};
    for (uint32_t node = 0; node < heap->nodes.count; node++)
        if (heap_class_of(heap, node)->name == runtime_name)
            vec_push(&runtimes, node);
    vec_each (runtime, &runtimes)
        add_runtime(heap, *runtime, runtimes.count == 1);
    if (runtimes.count)
        add_objects(heap);
}

// Variable i is in the field var<i> if there is one, else in the table.
static bool find_variable(const struct java_heap *heap, uint32_t from, uint32_t to, uint64_t *number)
{
    const struct reference *reference = heap_reference_to(heap, from, to);
    if (!reference) {
        reference = heap_reference_to(heap, heap_follow(heap, from, "varTable"), to);
        *number = reference ? reference->index : 0;
        return reference;
    }
    const struct heap_class *owner = NULL;
    const struct heap_field *field =
        reference->kind == REFERENCE_FIELD
            ? heap_field_at(heap, heap_class_of(heap, from), reference->index, &owner)
            : NULL;
    return field && text_starts(field->name, "var") &&
           parse_number(field->name + strlen("var"), INT32_MAX, number);
}

bool ruby_label(struct java_heap *heap, uint32_t from, uint32_t to, struct label *label)
{
    uint64_t number = 0;
    if (!heap_class_is(heap, heap_class_of(heap, from), JRUBY_OBJECT) ||
        !find_variable(heap, from, to, &number))
        return false;
    uint32_t string = variable_name(heap, from, number);
    if (!map_get(&heap->variable_names, string)) {
        scoped_free char *text = string_text(heap->mirror, heap_id(heap, string), NAME_CHARS_MAX);
        map_put(&heap->variable_names, string, (void *)graph_keep(heap->graph, text ?: ""));
    }
    snprintf(label->field, sizeof label->field, "%s", (const char *)map_get(&heap->variable_names, string));
    label->kind = *label->field ? LABEL_MEMBER : LABEL_ELEMENT;
    return *label->field;
}
