// Telling whether a descendant of the command used much more memory than the command itself. The kernel gives
// only the highest RSS of them all, so we keep an upper bound of the command's own.
#pragma once

#include "inspection/target.h"

// Safe on a zero-initialised struct.
struct child_memory {
    uint64_t own_bytes;               // the command's RSS has not been above this
    uint64_t seen_bytes, seen_faults; // its VmHWM and its page faults, when last read
};

// While the command runs.
void child_memory_look(struct child_memory *memory, const struct process *command,
                       const struct process_stat *stat);
// When the command has left a program, by exec or exit, and that program's VmHWM is gone. Gives the page
// faults since the last reading.
uint64_t child_memory_end_program(struct child_memory *memory, const struct process_stat *stat);
// When the command has ended. `stat` is its zombie's, and `highest_bytes` the ru_maxrss that wait4() gave.
void child_memory_end(struct child_memory *memory, struct target *command, const struct process_stat *stat,
                      uint64_t highest_bytes);

// The highest RSS of a descendant, if `target` is the command and used much less. Otherwise 0.
uint64_t child_memory_larger_bytes(struct target *target);
