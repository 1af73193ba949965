// Why the kernel denies access to a process, and what the user can do about it.
#pragma once

#include "proc/process.h"

// Fills `err` after EPERM or EACCES from ptrace or /proc/PID/mem. Returns false.
bool access_explain(const struct process *process, struct error *err);

// kernel.yama.ptrace_scope; 0 where there is no Yama.
int access_yama_scope(void);
// Whether we hold a capability, such as CAP_SYS_ADMIN.
bool access_capable(int capability);
// A descriptor of /proc/PID/mem; else -1, and the reason.
int access_open_memory(const struct process *process, int flags, struct error *err);
