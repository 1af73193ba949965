// What a front end may ask of the JVM's plugin.
#pragma once

#include "inspection/inspection.h"

// Has inspections use JDWP in place of our agent: at `address`, or with NULL wherever the VM says.
bool jvm_choose_jdwp(const char *address, struct error *err);
// Adds a target that is known only through the listener that was chosen.
bool jvm_attach_remote(struct inspection *inspection, struct error *err);
