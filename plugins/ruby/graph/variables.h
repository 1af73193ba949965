// The variables that name what they hold: constants, the variables of classes, globals and captured locals.
#pragma once

#include "ruby/graph/build.h"

// Finds the classes and modules that constants lead to from Object. Call it before any edge is added.
void ruby_variables_find_namespaces(struct build *build);
void ruby_variables_add_globals(struct build *build);
// These add those of a class or module, and of an environment.
void ruby_variables_add_of_namespace(struct build *build, uint32_t node, const struct ruby_object *object);
void ruby_variables_add_locals(struct build *build, uint32_t node, const struct ruby_object *environment);
// Whether a library defines the class of the object.
bool ruby_variables_are_of_library(struct build *build, const struct ruby_object *object);
void ruby_variables_deinit(struct build *build);
