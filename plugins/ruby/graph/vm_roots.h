// What the VM and extensions keep alive from their own variables.
#pragma once

#include "ruby/graph/build.h"

// Before any search: keeps searches out of the VM's tables that hold nothing, and claims the blocks that the
// interpreter's variables point at. Gives the root that has them.
uint32_t vm_roots_prepare(struct build *build);
// After the objects have claimed what is theirs.
void vm_roots_add(struct build *build, uint32_t vm);
