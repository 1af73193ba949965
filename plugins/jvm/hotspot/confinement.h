#pragma once

#include "memory/module.h"

// Fails if a seccomp filter might kill the VM, or fail its system calls, for what its attach listener or our
// agent does. Where there is a filter, it stops the main thread for a moment to read it.
bool confinement_allows(struct modules *modules, bool ignore_seccomp, struct error *err);
