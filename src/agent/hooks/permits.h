// Giving up the agent's few system calls when the program installs a seccomp filter that forbids them.
#pragma once

#include "agent/agent.h"

// Before a system call with these arguments. True if it may install a filter.
bool permits_at_risk(uint64_t number, const uint64_t *args);
// For such a call: withdraws those that its filter would not allow.
void permits_review(uint64_t number, const uint64_t *args);
