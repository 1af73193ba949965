// The order in which the dynamic loader searches a program's modules for a symbol.
#pragma once

#include "memory/module.h"

#define LOAD_ORDER_NONE SIZE_MAX

// The module's position in the loader's list: the program, preloaded libraries, their dependencies, and then
// what dlopen() added. LOAD_ORDER_NONE for a module in a dlmopen() namespace, or if there is no list yet.
size_t module_load_order(const struct module *module);
