// What Mono's collections have left, from the events that our library notes.
#pragma once

#include "inspection/target.h"

void mono_read_collector(struct target *target, struct collector_state *state);
