// Go's heap as a whole: where it lies, and what its collector has done.
#pragma once

#include "go/program.h"
#include "heap/parts.h"
#include "runtime/collector.h"

// Divides the heap's arenas into objects, goroutine stacks, and what is idle.
void go_heap_claim(const struct go_program *program, struct space *space, part_claim_list *claims);
void go_heap_read_collector(const struct go_program *program, const struct memory *memory,
                            struct collector_state *state);
