// Findings for a runtime whose objects have no holders, as Go's: they name where the memory came from.
#pragma once

#include "analysis/explain/finding.h"

struct origin_gain {
    const struct origin_group *group; // in the latest survey
    double bytes_per_s, per_s;
};

typedef VEC(struct origin_gain) origin_gain_list;

// Whether the target's runtime is such a one, also in a recording.
bool origins_apply(const struct target *target);
// Appends the groups that have grown from each survey to the next, and of which little goes again.
void origins_list_gains(const struct observation *observation, enum group_kind kind, origin_gain_list *gains);
// Whether the surveys show that all but a little of what it has allocated meanwhile is garbage.
bool origins_show_no_growth(const struct observation *observation);
// "9,800 goroutines started at ask (shop.go:54) hold 22.8M", and where they wait.
struct finding origins_describe_goroutines(const struct observation *observation,
                                           const struct origin_group *group);
// What is large already.
void origins_find(const struct observation *observation);
