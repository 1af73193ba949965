// Names for the collector's roots.
#pragma once

#include "mono/graph/walk.h"

// Adds the roots to the graph, whose types must have their names.
bool roots_add(struct walk *walk, struct error *err);
// Turns the compiler's `<Cart>k__BackingField` into `Cart`, in place. False if the name is still one that
// only a compiler would write.
bool field_name_tidy(char *name);
