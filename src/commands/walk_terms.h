// The words that the reports with a walk of the native heap take.
#pragma once

#include "report/command.h"

#define WALK_KEYWORDS "nostop swapin"
#define WALK_ARGUMENTS "[nostop] [swapin]"

struct walk_terms walk_terms_of(const struct request *request);
// Fails if a report on objects has such words and means a runtime's heap, which would not heed them.
bool walk_terms_check(const struct request *request, struct error *err);
