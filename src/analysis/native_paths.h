// What keeps a native block alive: its referrers, and a path from a root.
#pragma once

#include "runtime/objects.h"

object_lister native_referrers, native_roots;
