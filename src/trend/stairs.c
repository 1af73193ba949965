#include "trend/stairs.h"

#include <math.h>

#define STEP_SHARE (1.0 / 32)  // of the whole rise: a smaller jump is no step
#define LEVEL_SHARE (1.0 / 16) // of the figure, which the last step must reach
#define STEP_WINDOWS 2         // a longer rise is a ramp
#define FACTOR_MIN 1.15        // between the sizes of successive steps of a geometric series
#define FACTOR_MAX 4.0
#define PACE_SLACK 1.5 // by which the time between steps may differ from what their sizes predict
#define OVERDUE 1.25
#define FILL_BYTES_MIN (512.0 * KIB) // RSS cannot speak for a smaller step
#define FILL_SHARE 0.25              // of a step, by which RSS must rise beside it

struct step {
    size_t window; // the first at the new level
    double bytes;
};

struct stairs {
    struct outline outline;
    double floor[OUTLINE_WINDOWS]; // the lowest value from each window on
    struct step steps[OUTLINE_WINDOWS];
    size_t count;
};

static void find_steps(struct stairs *stairs, double least_bytes)
{
    size_t last = stairs->outline.count - 1;
    double *floor = stairs->floor;
    floor[last] = stairs->outline.bytes[last];
    for (size_t i = last; i-- > 0;)
        floor[i] = fmin(floor[i + 1], stairs->outline.bytes[i]);
    double jump = fmax(least_bytes, STEP_SHARE * (floor[last] - floor[0]));
    stairs->count = 0;
    for (size_t from = 0, to; from < last; from = to + 1) {
        for (to = from; to < last && floor[to + 1] - floor[to] > jump;)
            to++;
        if (to - from > STEP_WINDOWS)
            stairs->count = 0;
        else if (to > from)
            stairs->steps[stairs->count++] = (struct step){to, floor[to] - floor[from]};
    }
}

// A few windows may catch the old buffer beside the new. More are churn, whose last rise only looks like a
// step.
static bool stays_on_floor(const struct stairs *stairs, double step_bytes)
{
    size_t above = 0;
    for (size_t i = 0; i < stairs->outline.count; i++)
        above += stairs->outline.bytes[i] - stairs->floor[i] > step_bytes / 4;
    return above <= stairs->outline.count / 10;
}

static double seconds_between(const struct stairs *stairs, size_t from, size_t to)
{
    return fmax(1e-3, stairs->outline.seconds[to] - stairs->outline.seconds[from]);
}

// How fast RSS rose between two windows; 0 if that tells nothing.
static double resident_rate(const struct evidence *evidence, const struct stairs *stairs, size_t from,
                            size_t to)
{
    if (!evidence->resident || to <= from || stairs->steps[stairs->count - 1].bytes < FILL_BYTES_MIN)
        return 0;
    const int64_t *first = stairs->outline.first;
    return (series_at(evidence->resident, first[to]) - series_at(evidence->resident, first[from])) /
           seconds_between(stairs, from, to);
}

// Over the last `windows`, but not across the last step, where a copy makes RSS jump. INFINITY if that step
// is too recent to tell.
static double latest_resident_rate(const struct evidence *evidence, const struct stairs *stairs,
                                   size_t windows)
{
    size_t last = stairs->outline.count - 1, settled = stairs->steps[stairs->count - 1].window + 1;
    return settled + windows > last ? INFINITY : resident_rate(evidence, stairs, last - windows, last);
}

// Steps that double in size come half as often.
static bool keeps_pace(const struct step *steps)
{
    double expected = steps[2].bytes / steps[1].bytes;
    double earlier = (double)(steps[1].window - steps[0].window),
           later = (double)(steps[2].window - steps[1].window);
    return later - 1 <= (earlier + 1) * expected * PACE_SLACK &&
           later + 1 >= (earlier - 1) * expected / PACE_SLACK;
}

static bool conclude(struct judgement *judgement, enum verdict verdict, double rate, const char *reason,
                     struct stretch stretch)
{
    *judgement = (struct judgement){verdict, rate, reason, stretch};
    return true;
}

// One step proves nothing, but the figure is not steady if the process is still filling what the step added.
static bool judge_one_step(const struct evidence *evidence, const struct stairs *stairs,
                           struct judgement *judgement)
{
    size_t last = stairs->outline.count - 1;
    double rate = resident_rate(evidence, stairs, last - last / 4, last),
           earlier = resident_rate(evidence, stairs, last - last / 2, last - last / 4);
    double filled = fmin(rate, earlier) * seconds_between(stairs, 0, last), step = stairs->steps[0].bytes;
    return filled >= step / 16 && filled <= 2 * step &&
           conclude(judgement, VERDICT_UNKNOWN, fmin(rate, earlier), "one step so far, and RSS is rising",
                    evidence->stretch);
}

static bool judge_steps(const struct evidence *evidence, const struct stairs *stairs,
                        struct judgement *judgement)
{
    const struct step *latest = &stairs->steps[stairs->count - 1], *before = latest - 1;
    size_t last = stairs->outline.count - 1, gap = latest->window - before->window;
    // The first step that we see may replace a buffer from before the attach, so its size is unreliable.
    double factor = stairs->count > 2 ? latest->bytes / before->bytes : 2;
    double seconds = seconds_between(stairs, before->window, latest->window);
    double rate = latest->bytes / factor / seconds;
    if (latest->bytes < 0.8 * before->bytes || factor > FACTOR_MAX || gap < last / 12 ||
        (double)(last - latest->window) > OVERDUE * factor * (double)(gap + 1))
        return false;

    // The room that a step adds becomes resident as it is used, unless the program clears it at once.
    double fill_rate = resident_rate(evidence, stairs, before->window + 1, latest->window - 1);
    bool fills = fill_rate >= FILL_SHARE * rate && fill_rate <= rate / FILL_SHARE;
    if (fills && latest_resident_rate(evidence, stairs, MAX(2, gap / 3)) < FILL_SHARE * fill_rate)
        return false;

    struct stretch stretch = {stairs->outline.first[before->window - 1], evidence->stretch.to};
    if (fills || (stairs->count > 2 && factor >= FACTOR_MIN && keeps_pace(latest - 2)))
        return conclude(judgement, VERDICT_GROWING, rate, "in steps, as a buffer that is enlarged", stretch);
    return conclude(judgement, VERDICT_UNKNOWN, rate, "rising, in a few steps", stretch);
}

bool stairs_judge(const struct evidence *evidence, struct judgement *judgement)
{
    struct stairs stairs;
    evidence_outline(evidence, evidence->stretch, &stairs.outline);
    find_steps(&stairs, evidence->least_bytes);
    if (!stairs.count)
        return false;
    double level = stairs.floor[stairs.outline.count - 1], step = stairs.steps[stairs.count - 1].bytes;
    if (step < fmax(LEVEL_SHARE * level, evidence_telling(evidence, level)) || !stays_on_floor(&stairs, step))
        return false;
    return (stairs.count == 1 ? judge_one_step : judge_steps)(evidence, &stairs, judgement);
}
