// Mono's heap, as a source of objects.
#pragma once

#include "runtime/objects.h"

extern const struct object_source mono_objects;
