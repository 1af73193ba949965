#include "analysis/holders/names.h"

#include "base/text.h"

#include <sys/param.h>

#define MEMBERS_MAX 3  // a longer expression starts over from a type: "Session.cart"
#define NAMED_STEPS 32 // the steps before a node that can give it its name
#define PATH_STEPS_MAX 10000
#define PATH_WORDS_MAX 8

static const char *join(struct graph *graph, const char *owner, bool in_container, const struct label *label)
{
    scoped_free char *text =
        xasprintf("%s%s%s%s", owner, in_container ? "[]" : "", label->separator, label->field);
    return graph_keep(graph, text);
}

static bool own_name(struct graph *graph, uint32_t node, struct variable *name)
{
    if (graph_variable(graph, node))
        *name = *graph_variable(graph, node);
    else if (graph->source->name)
        graph->source->name(graph, node, name);
    return name->name;
}

static enum name_step step_along(struct graph *graph, struct name *name, uint32_t from, uint32_t to)
{
    if (from != NO_NODE && graph_variable(graph, from))
        return STEP_NAMELESS;
    if (from == NO_NODE || graph_type_of(graph, from).flags & NODE_INSIDE) {
        name->in_container = true;
        return STEP_NAMELESS;
    }
    struct label label = graph_label(graph, from, to);
    if (label.kind == LABEL_ELEMENT) {
        name->in_container |= *label.field == '[';
        return STEP_NAMELESS;
    }
    if (name->expression && name->members++ < MEMBERS_MAX) {
        name->expression = join(graph, name->expression, name->in_container, &label);
    } else {
        name->expression = join(graph, graph_type_of(graph, from).name, false, &label);
        name->members = MEMBERS_MAX;
    }
    name->in_container = false;
    if (label.kind == LABEL_LIBRARY && name->authored)
        return STEP_NAMELESS;
    name->text = name->expression;
    name->type = NULL;
    name->authored = label.kind == LABEL_MEMBER;
    return STEP_MEMBER;
}

enum name_step name_step(struct graph *graph, struct name *name, uint32_t from, uint32_t to)
{
    struct variable own = {0};
    if (!own_name(graph, to, &own) || (own.library && name->authored))
        return step_along(graph, name, from, to);
    bool is_new = own.name != name->text;
    *name = (struct name){.text = own.name,
                          .type = own.type,
                          .expression = own.described ? NULL : own.name,
                          .authored = !own.library};
    return is_new ? STEP_VARIABLE : STEP_NAMELESS;
}

typedef VEC(uint32_t) node_list;

// From `node` back towards its root.
static void trace_back(const struct paths *paths, uint32_t node, node_list *steps)
{
    vec_push(steps, node);
    while (paths->via[node] != node && steps->count < PATH_STEPS_MAX)
        node = *vec_push(steps, paths->via[node]);
}

struct name name_find(struct graph *graph, const struct paths *paths, uint32_t node)
{
    scoped_vec node_list steps = {0};
    trace_back(paths, node, &steps);
    struct name name = {0};
    size_t last = steps.count - 1;
    name_step(graph, &name, NO_NODE, steps.items[last]);
    for (size_t i = MIN(last, NAMED_STEPS); i--;)
        name_step(graph, &name, steps.items[i + 1], steps.items[i]);
    name.text = name.text ?: graph_type_of(graph, node).name;
    return name;
}

char *name_describe_path(struct graph *graph, const struct paths *paths, uint32_t node)
{
    if (paths->via[node] == NO_NODE)
        return NULL;
    scoped_vec node_list steps = {0};
    scoped_vec VEC(const char *) words = {0};
    trace_back(paths, node, &steps);
    if (steps.count == PATH_STEPS_MAX)
        vec_push(&words, "...");
    for (size_t i = steps.count; i--;) {
        if (i > NAMED_STEPS && i + NAMED_STEPS < steps.count)
            continue;
        const struct variable *variable = graph_variable(graph, steps.items[i]);
        struct node_type type = graph_type_of(graph, steps.items[i]);
        const char *word = variable ? variable->name : type.name;
        if (!(type.flags & NODE_INSIDE) && (!words.count || words.items[words.count - 1] != word))
            vec_push(&words, word);
    }
    char *text = NULL;
    for (size_t i = 0; i < words.count; i++) {
        bool shown = i < PATH_WORDS_MAX / 2 || i + PATH_WORDS_MAX / 2 >= words.count;
        if (shown || i == PATH_WORDS_MAX / 2)
            text_append(&text, "%s%s", i ? " > " : "", shown ? words.items[i] : "...");
    }
    return text;
}
