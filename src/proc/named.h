// Finding a process by its name, or by its container's.
#pragma once

#include "proc/process.h"

// A name is the kernel's, the program's file name, the first word of a title such as "nginx: worker", or the
// file name of an interpreter's script. Of a family that has it, it means the eldest. It fails, and lists
// them, if unrelated processes have it. A container's name or id means its first process or, if that is an
// init or a shell with one child, the program that it started.
bool process_find_named(const char *name, pid_t *pid, struct error *err);
