// Mono itself, among the modules of a process.
#pragma once

#include "memory/module.h"

// The program or library that holds it; NULL if there is none.
struct module *runtime_module(struct modules *modules);
bool runs_mono(struct modules *modules);
