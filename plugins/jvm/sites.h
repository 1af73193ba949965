// The sampled stacks as sites, beside malloc's. Each has its type as the innermost frame: "new byte[]".
#pragma once

#include "inspection/target.h"
#include "jvm/sampler.h"

// Appends them by rising id. An id and its stack last as long as the target.
void java_sites_add(struct target *target, struct sampler *sampler, site_stats_list *sites);
