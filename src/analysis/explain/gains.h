// What has grown from one survey to the next.
#pragma once

#include "analysis/explain/survey.h"

struct gain {
    const struct holder_list *list; // of the latest survey
    const struct holder *holder;
    double bytes_per_s;
};

typedef VEC(struct gain) gain_list;

// Appends the holders that were larger at each survey than at the one before, at a roughly even pace.
void gains_of_holders(const struct surveys *surveys, gain_list *gains);
// The part of RSS that has gained most; PARTS if that is not known.
enum part gains_largest_part(const struct surveys *surveys);
