#include "trend/survival.h"

#include <stddef.h>

bool survival_init(struct survival *survival, double span_ms, double max_life_ms)
{
    // The oldest quarter is warm-up. The youngest eighth may be of a kind that is yet to be freed.
    *survival = (struct survival){.youngest_ms = span_ms / 8, .oldest_ms = span_ms * 3 / 4};
    return span_ms > 0 && 2 * max_life_ms <= survival->youngest_ms;
}

void survival_add(struct survival *survival, double age_ms, double bytes)
{
    double share = (age_ms - survival->youngest_ms) / (survival->oldest_ms - survival->youngest_ms);
    if (share >= 0 && share < 1)
        survival->bytes[(size_t)(share * SURVIVAL_BINS)] += bytes;
}

double survival_rate(const struct survival *survival)
{
    double young = 0, old = 0;
    for (size_t i = 0; i < SURVIVAL_BINS; i++) {
        if (survival->bytes[i] <= 0)
            return 0;
        *(i < SURVIVAL_BINS / 2 ? &young : &old) += survival->bytes[i];
    }
    // A cache that fills takes in less and less.
    return young < 0.7 * old ? 0 : (young + old) * 1000 / (survival->oldest_ms - survival->youngest_ms);
}
