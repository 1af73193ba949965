#pragma once

#include "inspection/inspection.h"

// Adds a target that no pid names.
typedef bool remote_source(struct inspection *inspection, struct error *err);

// For an option that says where the target is: `attach` then needs no pid.
void attach_offer_remote(remote_source *source);
