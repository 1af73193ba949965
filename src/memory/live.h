// The address space of a live process, through /proc/PID/mem: process_vm_readv would unshare copy-on-write
// pages.
#pragma once

#include "memory/memory.h"

// `flags` is O_RDONLY or O_RDWR.
bool memory_open(struct memory *memory, const struct process *process, int flags, struct error *err);
