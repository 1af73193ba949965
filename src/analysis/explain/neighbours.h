// What else uses up a process's memory limit.
#pragma once

#include "analysis/explain/finding.h"

// `members` are the first process and its descendants, whose memory is their own.
void neighbours_find(const target_list *members, struct findings *findings);
