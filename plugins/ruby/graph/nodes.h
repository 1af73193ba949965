// From the address of an object to its node.
#pragma once

#include "ruby/graph/build.h"

// Call it for every page before any of the others.
void nodes_add_page(struct build *build, const struct ruby_page *page);
void nodes_deinit(struct build *build);

// Gives a node to an object in one of those pages, with its size and type.
uint32_t nodes_add(struct build *build, struct ruby_object *object);
// NO_NODE if `value` has none yet. For an object that was summed, the node that it counts in.
uint32_t nodes_find(const struct build *build, uint64_t value);
// The next node that needs its edges, or NO_NODE. A running program may replace what a variable holds, so an
// object comes soon after its referrer. The many members of a large container come by address, which is
// quicker.
uint32_t nodes_take_next(struct build *build);
// Reads the object of a node again, and renews its size and type. False if it has been freed.
bool nodes_read(struct build *build, uint32_t node, struct ruby_object *object);

// Adds an edge if `value` is an object, and tells whether it is.
bool nodes_refer(struct build *build, uint32_t from, uint64_t value, uint32_t flags);
// The same for a word that may be anything, and for each of `count` such words.
bool nodes_refer_to_word(struct build *build, uint32_t from, uint64_t word, uint32_t flags);
void nodes_refer_to_words(struct build *build, uint32_t from, uint64_t address, uint64_t count,
                          uint32_t flags);
// Adds the edges to the members and the class of an object that is no namespace or environment.
void nodes_refer_to_members(struct build *build, uint32_t from, const struct ruby_object *object);
// Call it before moving on from a node.
void nodes_follow_deferred(struct build *build);
// Sums all objects that have no node yet into a new one.
void nodes_sum_rest(struct build *build);

// For an object that lives whatever refers to it, as a named class does: from now on edges to it are weak.
void nodes_set_permanent(struct build *build, uint64_t value);
// The one strong edge to such an object.
void nodes_hold_permanent(struct build *build, uint32_t from, uint64_t value);
