#pragma once

#include "inspection/target.h"

// As `read_groups` of a runtime. Fails, saying why, unless the target is a Go program that can be read.
bool go_read_groups(struct target *target, origin_group_list *groups, struct error *err);
