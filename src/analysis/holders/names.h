// Naming a node by the way to it: the last name on the way that the program's author wrote.
#pragma once

#include "graph/paths.h"

// The text is the graph's.
struct name {
    const char *text;       // the last name that counted; NULL before a root
    const char *type;       // as declared, or NULL
    const char *expression; // for the node itself; NULL if it has none
    unsigned members;       // in `expression`
    bool authored;          // the author wrote `text`, which a library's names then do not replace
    bool in_container;      // an element was passed since the last member
};

enum name_step {
    STEP_NAMELESS,
    STEP_MEMBER,
    STEP_VARIABLE, // a name that needs nothing before it
};

// Takes `name` from one node on to the next. `from` is NO_NODE if no edge joins them.
enum name_step name_step(struct graph *graph, struct name *name, uint32_t from, uint32_t to);
// Along the best path.
struct name name_find(struct graph *graph, const struct paths *paths, uint32_t node);
// A new string: "Shop.LISTENERS > ArrayList > Plugin > PluginLoader". NULL if no root reaches the node.
char *name_describe_path(struct graph *graph, const struct paths *paths, uint32_t node);
