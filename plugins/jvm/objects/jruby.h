// Ruby's view of JRuby's objects. Fields are found by name, so one that a release lacks only leaves an object
// with its Java name and fields.
#pragma once

#include "jvm/objects/histogram.h"
#include "jvm/wire/mirror.h"

#define JRUBY_OBJECT "org.jruby.RubyBasicObject"

// A new string: "Shop::Order".
char *jruby_module_name(struct mirror *mirror, uint64_t module);
// The name of an object's Ruby class, as a new string; NULL if it is no Ruby object.
char *jruby_class_name(struct mirror *mirror, uint64_t object, const struct java_class *class);
// As Ruby would print a number, string, symbol and so on; else NULL.
char *jruby_glimpse(struct mirror *mirror, uint64_t object, const struct java_class *class);

struct ruby_variable {
    char *name; // "@name", or for an Array's element "[0]"
    struct java_value value;
};

typedef VEC(struct ruby_variable) variable_list;

// Its instance variables that are set, and then at most `limit` elements of an Array.
void jruby_variables(struct mirror *mirror, uint64_t object, size_t limit, variable_list *variables);
void variables_deinit(variable_list *variables);

// These walk the heap, and need mirror_list_classes() first.
bool jruby_is_loaded(const struct mirror *mirror);
void jruby_list_classes(struct mirror *mirror, class_list *classes);
// False if none of those classes has this name.
bool jruby_instances(struct mirror *mirror, const class_list *all, const char *name, size_t limit,
                     id_list *objects);
// Moves the reachable Ruby objects from the rows of their Java classes to those of their Ruby classes.
// It needs our agent.
void jruby_regroup(struct mirror *mirror, struct histogram *histogram);
