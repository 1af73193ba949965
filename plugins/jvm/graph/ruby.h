// Ruby's names in the graph of a JRuby process. As in jvm/objects/jruby.h, fields are found by name, so one
// that a release lacks only leaves Java's names in place.
#pragma once

#include "jvm/graph/heap.h"

// Gives Ruby objects their Ruby classes as types, and adds constants, globals and the variables of classes.
// It does nothing in a JVM without JRuby.
void ruby_add(struct java_heap *heap);
// False unless `from` is a Ruby object that has `to` in an instance variable.
bool ruby_label(struct java_heap *heap, uint32_t from, uint32_t to, struct label *label);
