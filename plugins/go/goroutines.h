// The goroutines of a running program, by the `go` statement that started them.
#pragma once

#include "base/map.h"
#include "go/program.h"
#include "runtime/groups.h"

// What one reading leaves for the next.
struct go_goroutines {
    struct map origins; // by the address of the statement
    struct map alive;   // the origin of each goroutine, by its id
};

void go_goroutines_deinit(struct go_goroutines *goroutines);
// Appends a GROUP_GOROUTINES for each statement. It stops nothing.
void go_goroutines_add_groups(struct go_goroutines *goroutines, const struct go_program *program,
                              struct space *space, origin_group_list *groups);
