#pragma once

#include "memory/space.h"

// Appends the addresses that the collector has reserved for objects.
void hotspot_find_heap(struct space *space, range_list *ranges);
