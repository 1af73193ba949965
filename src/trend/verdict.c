#include "trend/verdict.h"

#include "trend/stairs.h"

#include <math.h>
#include <stdbool.h>

#define FINE 12           // windows
#define COARSE 6          // for few samples, and for a sawtooth whose teeth are wider than a fine window
#define GROUP 3           // fine windows whose median is one step of the climb
#define DISORDER_MAX 10   // of the 66 pairs of fine windows; noise does as well once in 2,000 times
#define STEP_SHARE 0.25   // of the overall rate, which every step must reach
#define LATE_SHARE 0.65   // of the first step's rate, which the last must reach
#define RECENT_MIN 24     // samples in which a leak that began late can be told
#define ROUGH_BLOCKS 150  // an estimate from fewer sampled blocks is too rough to be called steady...
#define ROUGH_SHARE 0.125 // ...if it rises by this share
#define SPIKE_WINDOWS 12  // a spike stands higher than this many windows of the climb
#define LIKELY_SIGMAS 4
#define CLEAR_SIGMAS 8

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {[VERDICT_UNKNOWN] = "unknown",
                                        [VERDICT_STEADY] = "steady",
                                        [VERDICT_GROWING] = "growing",
                                        [VERDICT_SHRINKING] = "shrinking"};
    return names[verdict];
}

// The lowest value in each window, which churn, spikes and the teeth of a sawtooth do not raise.
struct floors {
    size_t count;
    double seconds[FINE], bytes[FINE];
    double rate, offset; // the Theil-Sen line
    double noise;        // the spread around it
};

enum shape {
    SHAPE_FLAT,
    SHAPE_SLOWING,
    SHAPE_FAINT, // it climbs, but by too little, or no more than sampling could make it
    SHAPE_CLIMBING,
};

static int compare_reals(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_reals);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double slope(const struct floors *floors, size_t from, size_t to)
{
    return (floors->bytes[to] - floors->bytes[from]) / MAX(1e-3, floors->seconds[to] - floors->seconds[from]);
}

static double residual(const struct floors *floors, size_t i)
{
    return floors->bytes[i] - floors->offset - floors->rate * floors->seconds[i];
}

static void fit(struct floors *floors)
{
    double values[FINE * FINE / 2];
    size_t pairs = 0;
    for (size_t to = 1; to < floors->count; to++)
        for (size_t from = 0; from < to; from++)
            values[pairs++] = slope(floors, from, to);
    floors->rate = median(values, pairs);
    for (size_t i = 0; i < floors->count; i++)
        values[i] = floors->bytes[i] - floors->rate * floors->seconds[i];
    floors->offset = median(values, floors->count);
    for (size_t i = 0; i < floors->count; i++)
        values[i] = fabs(residual(floors, i));
    floors->noise = 1.48 * median(values, floors->count); // as a standard deviation
}

// With a `sign` of -1 a fall looks like a climb.
static struct floors measure(const struct evidence *evidence, struct stretch stretch, size_t count, int sign)
{
    struct window times[FINE] = {0}, values[FINE] = {0};
    struct floors floors = {.count = count};
    series_windows(evidence->clock, stretch, times, count);
    evidence_windows(evidence, stretch, values, count);
    for (size_t i = 0; i < count; i++) {
        floors.seconds[i] = times[i].low / 1000;
        floors.bytes[i] = sign * values[i].low;
    }
    fit(&floors);
    return floors;
}

static double duration(const struct floors *floors)
{
    return floors->seconds[floors->count - 1] - floors->seconds[0];
}

static size_t disorder(const struct floors *floors)
{
    size_t pairs = 0;
    for (size_t to = 1; to < floors->count; to++)
        for (size_t from = 0; from < to; from++)
            pairs += floors->bytes[to] < floors->bytes[from];
    return pairs;
}

static struct floors steps_of(struct floors floors)
{
    if (floors.count != FINE)
        return floors;
    floors.count = FINE / GROUP;
    for (size_t i = 0; i < floors.count; i++) {
        floors.seconds[i] = floors.seconds[i * GROUP + GROUP / 2];
        floors.bytes[i] = median(&floors.bytes[i * GROUP], GROUP);
    }
    return floors;
}

static double sampling_error(const struct evidence *evidence, const struct floors *floors)
{
    double level = MAX(fabs(floors->bytes[0]), fabs(floors->bytes[floors->count - 1]));
    return evidence_sampling_error(evidence, level);
}

static enum shape shape_of(const struct evidence *evidence, const struct floors *floors)
{
    double rise = floors->rate * duration(floors);
    if (rise <= 0 || rise < evidence->least_bytes ||
        disorder(floors) > (floors->count == FINE ? DISORDER_MAX : 0))
        return SHAPE_FLAT;
    struct floors steps = steps_of(*floors);
    for (size_t i = 1; i < steps.count; i++)
        if (slope(&steps, i - 1, i) < STEP_SHARE * floors->rate)
            return SHAPE_FLAT;
    size_t last = steps.count - 1, reach = steps.count / 3;
    double early = slope(&steps, 0, reach), late = slope(&steps, last - reach, last);
    double window_rise = rise / (double)(floors->count - 1);
    double step_error = floors->noise / (duration(floors) / 4); // of one step's rate
    if (late + step_error < LATE_SHARE * early ||
        residual(floors, floors->count - 1) < -(window_rise + 3 * floors->noise))
        return SHAPE_SLOWING;
    return rise < MAX(evidence->telling_bytes, sampling_error(evidence, floors)) ? SHAPE_FAINT
                                                                                 : SHAPE_CLIMBING;
}

// With few samples a spike fills a whole window. Lowers such single windows to the line, if the rest lie
// close to it.
static struct floors without_spikes(const struct floors *floors)
{
    struct floors lowered = *floors;
    double window_rise = floors->rate * duration(floors) / (double)(floors->count - 1);
    bool follows_spike = false;
    for (size_t i = 0; i < floors->count && floors->noise < window_rise / 2; i++) {
        bool spike = residual(floors, i) > SPIKE_WINDOWS * window_rise;
        if (spike && follows_spike)
            return *floors;
        lowered.bytes[i] -= spike ? residual(floors, i) : 0;
        follows_spike = spike;
    }
    return lowered;
}

// Looks for a climb in fine windows, then coarse ones, then without spikes. Sets `*floors` to the coarse
// windows if they showed it, else to the fine ones.
static enum shape examine(const struct evidence *evidence, struct stretch stretch, int sign,
                          struct floors *floors)
{
    bool enough = stretch.to - stretch.from >= FINE;
    *floors = measure(evidence, stretch, enough ? FINE : COARSE, sign);
    enum shape shape = shape_of(evidence, floors);
    if (shape != SHAPE_FLAT || !enough)
        return shape;
    struct floors coarse = measure(evidence, stretch, COARSE, sign);
    if (shape_of(evidence, &coarse) == SHAPE_CLIMBING) {
        *floors = coarse;
        return SHAPE_CLIMBING;
    }
    struct floors lowered = without_spikes(floors);
    return shape_of(evidence, &lowered) == SHAPE_CLIMBING ? SHAPE_CLIMBING : shape;
}

// A late climb is a leak only if it dwarfs what the figure did before: else it is one more tooth or swell.
static bool breaks_out(const struct evidence *evidence, struct stretch before, const struct floors *climb)
{
    struct window windows[FINE] = {0};
    double low = INFINITY, high = -INFINITY;
    evidence_windows(evidence, before, windows, FINE);
    for (size_t i = 0; i < FINE; i++) {
        low = MIN(low, windows[i].low);
        high = MAX(high, windows[i].mean);
    }
    return climb->bytes[climb->count - 1] - high > high - low;
}

static bool find_late_climb(const struct evidence *evidence, struct judgement *judgement)
{
    struct stretch whole = judgement->stretch;
    for (int64_t length = (whole.to - whole.from) / 2; length >= RECENT_MIN; length /= 2) {
        struct stretch recent = {whole.to - length, whole.to};
        if (evidence_is_constant(evidence, recent))
            break;
        struct floors floors = measure(evidence, recent, FINE, 1);
        // The climb may have begun up to one length earlier.
        struct stretch before = {MAX(evidence->stretch.from, whole.from - length), recent.from - length};
        if (before.to - before.from >= FINE && shape_of(evidence, &floors) == SHAPE_CLIMBING &&
            breaks_out(evidence, before, &floors)) {
            *judgement = (struct judgement){VERDICT_GROWING, floors.rate, "it began lately", recent};
            return true;
        }
    }
    return false;
}

static bool ends_highest(const struct floors *floors)
{
    for (size_t i = 0; i < floors->count; i++)
        if (floors->bytes[i] > floors->bytes[floors->count - 1])
            return false;
    return true;
}

// As when a trim, a collection or the kernel's reclaim has taken a bite out of a climb: not proven, but not
// steady.
static bool rises_unevenly(const struct evidence *evidence, const struct floors *floors)
{
    size_t last = floors->count - 1;
    double sigmas = ends_highest(floors) ? LIKELY_SIGMAS : CLEAR_SIGMAS;
    return floors->rate * duration(floors) > MAX(evidence->least_bytes, sigmas * floors->noise) &&
           slope(floors, last - 2, last) > LATE_SHARE * floors->rate;
}

// Sampling turns a slow, even climb into a few steps with long flats between them.
static bool rises_by_few_samples(const struct evidence *evidence, const struct floors *floors)
{
    double rise = floors->bytes[floors->count - 1] - floors->bytes[0];
    return rise > evidence->least_bytes && rise < sampling_error(evidence, floors) && !disorder(floors);
}

// Sampled blocks that come and go put the windows out of order, even while the figure doubles.
static bool rises_roughly(const struct evidence *evidence, const struct floors *floors)
{
    double level = floors->bytes[floors->count - 1];
    return level < ROUGH_BLOCKS * evidence->sample_bytes &&
           floors->rate * duration(floors) > MAX(evidence->least_bytes, ROUGH_SHARE * level);
}

struct judgement verdict_judge(const struct evidence *evidence)
{
    struct stretch stretch = evidence->stretch;
    if (stretch.to - stretch.from < VERDICT_SAMPLES_MIN)
        return (struct judgement){VERDICT_UNKNOWN, NAN, "too few samples", stretch};
    stretch.from += (stretch.to - stretch.from) / 4; // warm-up
    struct judgement judgement = {.verdict = VERDICT_STEADY, .stretch = stretch};
    if (evidence_is_constant(evidence, stretch))
        return judgement;
    struct floors floors;
    enum shape shape = examine(evidence, stretch, 1, &floors);
    judgement.bytes_per_s = floors.rate;
    if (shape == SHAPE_FLAT && find_late_climb(evidence, &judgement))
        return judgement;
    if (shape != SHAPE_CLIMBING && stairs_judge(evidence, &judgement))
        return judgement;
    if (shape == SHAPE_FLAT && rises_by_few_samples(evidence, &floors))
        shape = SHAPE_FAINT;
    if (shape == SHAPE_CLIMBING) {
        judgement.verdict = VERDICT_GROWING;
    } else if (shape != SHAPE_FLAT || rises_unevenly(evidence, &floors) || rises_roughly(evidence, &floors)) {
        judgement.verdict = VERDICT_UNKNOWN;
        judgement.reason = shape == SHAPE_SLOWING ? "rising, but slowing"
                           : shape == SHAPE_FAINT ? "rising, by little so far"
                                                  : "rising, but unevenly";
    } else if (floors.rate < 0) {
        shape = examine(evidence, stretch, -1, &floors);
        if (shape == SHAPE_CLIMBING || shape == SHAPE_SLOWING)
            judgement.verdict = VERDICT_SHRINKING;
    }
    return judgement;
}
