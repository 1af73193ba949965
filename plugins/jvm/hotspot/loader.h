// Loading our JVMTI agent.
#pragma once

#include "jvm/hotspot/hotspot.h"

// Gives a socket that is connected to the agent, or -1. No file is left behind.
int loader_load(const struct hotspot *vm, struct error *err);
