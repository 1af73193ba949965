// What a HotSpot VM keeps outside the Java heap, for `rss`. All of this only reads.
#pragma once

#include "heap/parts.h"

// Claims the code cache and metaspace.
void hotspot_find_parts(struct space *space, part_claim_list *claims);
// What java.nio counts against -XX:MaxDirectMemorySize; UNKNOWN under a collector whose pointers we cannot
// follow.
int64_t hotspot_direct_buffer_bytes(struct space *space);
