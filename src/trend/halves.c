#include "trend/halves.h"

void halves_add(struct halves *halves, uint64_t value)
{
    if (!halves->count)
        vec_push(&halves->sums, 0);
    halves->total += value;
    if (++halves->count % (1ULL << halves->shift))
        return;
    if (halves->sums.count == HALVES_SUMS_MAX) {
        halves->sums.count /= 2;
        halves->shift++;
        for (size_t i = 0; i < halves->sums.count; i++)
            halves->sums.items[i] = halves->sums.items[2 * i];
    }
    vec_push(&halves->sums, halves->total);
}

static uint64_t mean(const struct halves *halves, uint64_t from, uint64_t to)
{
    return (halves->sums.items[to] - halves->sums.items[from]) / ((to - from) << halves->shift);
}

bool halves_compare(const struct halves *halves, const struct halves_rule *rule, struct comparison *result)
{
    uint64_t start = halves->count * rule->start_percent / 100,
             stop = halves->count * rule->stop_percent / 100;
    uint64_t middle = start + (stop - start) / 2;
    if (middle - start < rule->fewest || middle >> halves->shift == start >> halves->shift ||
        middle >> halves->shift == stop >> halves->shift)
        return false;
    result->first = mean(halves, start >> halves->shift, middle >> halves->shift);
    result->second = mean(halves, middle >> halves->shift, stop >> halves->shift);
    result->percent =
        result->second ? 100 * ((double)result->second - (double)result->first) / (double)result->second : 0;
    return true;
}

void halves_deinit(struct halves *halves)
{
    vec_deinit(&halves->sums);
}
