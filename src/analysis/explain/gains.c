#include "analysis/explain/gains.h"

#include <math.h>

#define GAIN_BYTES_MIN (256 * KIB) // from one survey to the next
#define GAIN_SHARE_MIN 0.002       // of the holder, which a reading of a running heap may be off by
#define PACE_FACTOR 3

static const struct holder_list *list_of(const struct survey *survey, bool native)
{
    return native ? &survey->native : &survey->runtime;
}

static int64_t bytes_of(const struct holder_list *list, uint64_t id)
{
    uint32_t row = holder_list_find(list, id);
    return row == NO_HOLDER ? 0 : list->rows.items[row].retained_bytes;
}

// A holder may be new only because a larger one has been divided, so the heap must have gained too.
static double pace(const struct survey *from, const struct survey *to, bool native, uint64_t id)
{
    const struct holder_list *before = list_of(from, native), *after = list_of(to, native);
    double gain = (double)bytes_of(after, id) - (double)bytes_of(before, id);
    double whole = (double)after->total_bytes - (double)before->total_bytes;
    if (!native)
        whole -= (double)holders_unreached_bytes(after) - (double)holders_unreached_bytes(before);
    if (!before->rows.count || whole < gain / 2 || after->time_ms <= before->time_ms ||
        gain < MAX(GAIN_BYTES_MIN, GAIN_SHARE_MIN * (double)bytes_of(after, id)))
        return 0;
    return 1000 * gain / (double)(after->time_ms - before->time_ms);
}

static void list_gains(const struct surveys *surveys, bool native, gain_list *gains)
{
    const struct survey *first = surveys->taken, *last = first + surveys->count - 1;
    const struct holder_list *list = list_of(last, native);
    vec_each (row, &list->rows) {
        if (row->parent != NO_HOLDER || row->kind == HOLDER_OTHER ||
            (row->kind == HOLDER_UNREACHABLE && !(native && last->lost_bytes)))
            continue;
        double whole = pace(first, last, native, row->id);
        bool even = whole > 0;
        for (const struct survey *survey = first; even && survey < last; survey++)
            even = pace(survey, survey + 1, native, row->id) > whole / PACE_FACTOR;
        if (even)
            vec_push(gains, (struct gain){list, row, whole});
    }
}

void gains_of_holders(const struct surveys *surveys, gain_list *gains)
{
    if (surveys->count < 2)
        return;
    list_gains(surveys, false, gains);
    if (!gains->count) // a script's objects are among malloc's blocks
        list_gains(surveys, true, gains);
}

enum part gains_largest_part(const struct surveys *surveys)
{
    enum part largest = PARTS;
    if (surveys->count < 2 || !surveys->taken->has_split)
        return largest;
    const struct parts *before = &surveys->taken[0].split.parts,
                       *after = &surveys->taken[surveys->count - 1].split.parts;
    uint64_t most = 0;
    for (enum part part = 0; part < PARTS; part++) {
        uint64_t gain = after->bytes[part] - MIN(after->bytes[part], before->bytes[part]);
        if (gain > most && part != PART_AGENT) {
            most = gain;
            largest = part;
        }
    }
    return largest;
}
