// malloc's blocks as a source of objects: for processes with no runtime, and for the word `native`.
#pragma once

#include "runtime/objects.h"

extern const struct object_source native_objects;
