// The members of Perl's object source.
#pragma once

#include "inspection/target.h"
#include "runtime/objects.h"

bool perl_can_read(struct modules *modules);
bool perl_types(struct target *target, const struct types_request *request, struct type_list *list,
                struct error *err);
bool perl_read_graph(struct target *target, const struct graph_request *request, struct error *err);
// perl_read_graph() as it is when memory is short.
bool perl_read_folded_graph(struct modules *modules, const struct graph_request *request, struct error *err);
object_lister perl_fields;

#define PERL_EVALUATOR "Perl_runops_standard"

extern const struct script_stacks perl_stacks;
