// A core file, written by the kernel or by gcore, as an address space. All of it is untrusted. Its pid is
// only a number to show: the `struct process` of its memory has no descriptors, so every question to /proc
// fails.
#pragma once

#include "corefile/contents.h"

// Whether the file at `path` is for core_open(): an ELF file, or a compressed one, which that explains.
bool core_recognise(const char *path);
// Fills `modules`, whose memory is then the core, and which must not move. Deinit only after success.
bool core_open(struct modules *modules, const char *path, struct error *err);
// NULL unless `memory` is a core.
const struct core *core_of(const struct memory *memory);
