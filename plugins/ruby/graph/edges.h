// What each kind of object refers to.
#pragma once

#include "ruby/graph/build.h"

// During the walk: claims the blocks that are surely the object's, so that no search takes them for another.
void ruby_edges_prepare(struct build *build, uint32_t node, const struct ruby_object *object);
void ruby_edges_add(struct build *build, uint32_t node, const struct ruby_object *object);
