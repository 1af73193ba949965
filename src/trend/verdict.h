// Whether a figure leaks, from its history. doc/leaks.md gives the rule.
#pragma once

#include "trend/evidence.h"

#define VERDICT_SAMPLES_MIN 8

// "unknown", "steady", "growing" or "shrinking".
const char *verdict_name(enum verdict verdict);

struct judgement verdict_judge(const struct evidence *evidence);
