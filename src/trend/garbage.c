#include "trend/garbage.h"

#include "trend/verdict.h"

#include <math.h>

#define TOOTH_SHARE 0.25 // of the deepest fall: a smaller one is noise
#define TEETH_MAX 16     // narrower teeth do not disturb the floors of verdict_judge()
#define TROUGHS_MIN 4    // Ruby lengthens its first cycles, and sweeps so late that their troughs rise too
#define STEP_SHARE 0.25  // of the overall rate, which each trough must add
#define LATE_SHARE 0.65  // of the first half's rate, which the second must reach
#define DROP_SHARE (1.0 / 16)     // of a climb: a smaller drop is no sign of a collection
#define GENERATION_COLLECTIONS 12 // young ones, within which Python and Ruby come back to what they promoted

#define AWAITS_COLLECTION "rising, but it may be garbage: no collection has tested it"
#define FEW_COLLECTIONS "rising, over too few collections"

// Some of an outline's windows.
struct points {
    size_t count;
    double seconds[OUTLINE_WINDOWS], bytes[OUTLINE_WINDOWS];
};

struct teeth {
    struct points troughs;
    double height;        // of the deepest fall
    double sample_rise;   // how far a tooth typically rises from one sample to the next
    int64_t first_trough; // its sample
};

static double deepest_fall(const struct outline *outline)
{
    double peak = -INFINITY, fall = 0;
    for (size_t i = 0; i < outline->count; i++) {
        peak = fmax(peak, outline->bytes[i]);
        fall = fmax(fall, peak - outline->bytes[i]);
    }
    return fall;
}

static double mean_rise(const struct outline *outline)
{
    double bytes = 0, samples = 0;
    for (size_t i = 1; i < outline->count; i++) {
        bytes += fmax(0, outline->bytes[i] - outline->bytes[i - 1]);
        samples += (double)(outline->first[i] - outline->first[i - 1]);
    }
    return bytes / fmax(1, samples);
}

static void find_teeth(const struct evidence *evidence, const struct outline *outline, struct teeth *teeth)
{
    struct points *troughs = &teeth->troughs;
    teeth->height = deepest_fall(outline);
    teeth->sample_rise = mean_rise(outline);
    troughs->count = 0;
    double turn = fmax(TOOTH_SHARE * teeth->height, evidence_telling(evidence, teeth->height));
    double extreme = outline->bytes[0]; // the highest value of this rise, or the lowest of this fall
    bool falling = false;
    for (size_t i = 1; i < outline->count; i++) {
        double bytes = outline->bytes[i];
        bool turns = falling ? bytes > extreme + turn : bytes < extreme - turn;
        falling ^= turns;
        troughs->count += turns && falling;
        if (!turns && (falling ? bytes >= extreme : bytes <= extreme))
            continue;
        extreme = bytes;
        if (!falling)
            continue;
        troughs->seconds[troughs->count - 1] = outline->seconds[i];
        troughs->bytes[troughs->count - 1] = bytes;
        if (troughs->count == 1)
            teeth->first_trough = outline->first[i];
    }
}

static double slope(const struct points *points, size_t from, size_t to)
{
    return (points->bytes[to] - points->bytes[from]) /
           fmax(1e-3, points->seconds[to] - points->seconds[from]);
}

// For three points or more.
static bool climbs(const struct points *points)
{
    size_t last = points->count - 1;
    double rate = slope(points, 0, last);
    for (size_t i = 0; i < last; i++)
        if (slope(points, i, i + 1) < STEP_SHARE * rate)
            return false;
    return rate > 0 && slope(points, last / 2, last) >= LATE_SHARE * slope(points, 0, last / 2);
}

// A few wide teeth hide the floor from even windows, so the troughs themselves are judged.
static struct judgement judge_troughs(const struct evidence *evidence, const struct teeth *teeth,
                                      struct judgement judgement)
{
    const struct points *troughs = &teeth->troughs;
    size_t last = troughs->count - 1;
    double rise, seconds;
    if (last) {
        rise = troughs->bytes[last] - troughs->bytes[0];
        seconds = troughs->seconds[last] - troughs->seconds[0];
    } else {
        struct stretch before = {evidence->stretch.from, teeth->first_trough};
        rise = troughs->bytes[0] - evidence_low(evidence, before);
        seconds = troughs->seconds[0] - evidence_seconds(evidence, before.from);
    }
    double rate = rise / fmax(1e-3, seconds), telling = evidence_telling(evidence, troughs->bytes[last]);
    // A sample may come long after its collection, so a trough is uncertain by a share of the tooth.
    double certain = fmax(telling, teeth->height / (troughs->count < 5 ? 3 : 8));
    bool recent = evidence_seconds(evidence, judgement.stretch.to - 1) - troughs->seconds[last] <=
                  2 * seconds / (double)MAX(1, last);
    if (troughs->count >= TROUGHS_MIN && rise >= certain && recent && climbs(troughs))
        return (struct judgement){VERDICT_GROWING, rate, "each collection leaves more", judgement.stretch};
    if (rise < fmax(telling, fmax(teeth->height / 16, 2 * teeth->sample_rise)))
        return judgement.verdict == VERDICT_SHRINKING && last && rate < 0
                   ? judgement
                   : (struct judgement){VERDICT_STEADY, rate, NULL, judgement.stretch};
    if (last < 2 || rise >= certain || climbs(troughs))
        return (struct judgement){VERDICT_UNKNOWN, rate, FEW_COLLECTIONS, judgement.stretch};
    return judgement;
}

// A climb may be one more tooth unless it dwarfs what a collection took away before it.
static bool follows_a_tooth(const struct evidence *evidence, struct stretch climb)
{
    if (climb.from == evidence->stretch.from)
        return false;
    struct outline before;
    evidence_outline(evidence, (struct stretch){evidence->stretch.from, climb.from + 1}, &before);
    double rise =
        evidence_low(evidence, (struct stretch){climb.to - 1, climb.to}) - before.bytes[before.count - 1];
    return deepest_fall(&before) > rise / 2;
}

static struct judgement judge_sawtooth(const struct evidence *evidence)
{
    struct judgement judgement = verdict_judge(evidence);
    if (isnan(judgement.bytes_per_s) || evidence_is_constant(evidence, judgement.stretch))
        return judgement;
    struct outline outline;
    struct teeth teeth;
    evidence_outline(evidence, judgement.stretch, &outline);
    find_teeth(evidence, &outline, &teeth);
    size_t count = teeth.troughs.count;
    if (judgement.verdict != VERDICT_GROWING)
        return count && count <= TEETH_MAX ? judge_troughs(evidence, &teeth, judgement) : judgement;
    if (!count && follows_a_tooth(evidence, judgement.stretch))
        return judgement_in_doubt(judgement, "rising, as it did before a collection");
    return judgement;
}

// Whether most of a climb up to the latest collection was still there after it.
static bool has_survived(const struct evidence *evidence, const struct judgement *climb, int64_t collection)
{
    struct stretch stretch = climb->stretch;
    double before = evidence_low(evidence, (struct stretch){stretch.from, collection});
    double after = evidence_low(evidence, (struct stretch){collection, stretch.to});
    double seconds = evidence_seconds(evidence, collection) - evidence_seconds(evidence, stretch.from);
    return after - before >= climb->bytes_per_s * seconds / 4;
}

// Where collections free part of a figure, the rest may only have been promoted, or not been swept yet.
static bool may_hold_old_garbage(const struct evidence *evidence, struct stretch climb,
                                 struct collections_seen collections)
{
    if (!collections.due || collections.count >= GENERATION_COLLECTIONS)
        return false;
    struct outline outline;
    struct teeth teeth;
    struct evidence sensitive = *evidence; // a tooth may be smaller than a telling rise
    sensitive.telling_bytes = 0;
    evidence_outline(evidence, climb, &outline);
    find_teeth(&sensitive, &outline, &teeth);
    double rise = outline.bytes[outline.count - 1] - outline.bytes[0];
    // More teeth than collections are churn, but a collection that is still sweeping may have made some.
    return teeth.troughs.count && (double)teeth.troughs.count <= collections.count + 2 &&
           teeth.height > DROP_SHARE * rise;
}

static bool tests_climb(int64_t collection, struct stretch climb)
{
    return collection > climb.from + (climb.to - climb.from) / 6 && collection < climb.to;
}

bool garbage_awaits_old_collection(struct stretch climb, struct collections_seen collections)
{
    return (collections.due || tests_climb(collections.latest, climb)) &&
           !tests_climb(collections.latest_old, climb);
}

// Why `climb` may be garbage; NULL if collections have shown that it is not.
static const char *garbage_reason(const struct evidence *evidence, const struct judgement *climb,
                                  struct collections_seen collections)
{
    bool tested = tests_climb(collections.latest, climb->stretch);
    if (tested ? !has_survived(evidence, climb, collections.latest) : collections.due)
        return AWAITS_COLLECTION;
    if (tested && (!tests_climb(collections.latest_old, climb->stretch) ||
                   !has_survived(evidence, climb, collections.latest_old)))
        return AWAITS_OLD_COLLECTION;
    return may_hold_old_garbage(evidence, climb->stretch, collections) ? FEW_COLLECTIONS : NULL;
}

struct judgement garbage_judge(const struct evidence *evidence, struct collections_seen collections)
{
    struct judgement judgement =
        collections.latest > evidence->stretch.from ? judge_sawtooth(evidence) : verdict_judge(evidence);
    const char *reason =
        judgement.verdict == VERDICT_GROWING ? garbage_reason(evidence, &judgement, collections) : NULL;
    return reason ? judgement_in_doubt(judgement, reason) : judgement;
}

struct judgement garbage_judge_by_drops(const struct evidence *evidence, bool *tested)
{
    struct judgement judgement = judge_sawtooth(evidence);
    *tested = false;
    if (judgement.verdict != VERDICT_GROWING)
        return judgement;
    struct outline outline;
    struct teeth teeth;
    evidence_outline(evidence, judgement.stretch, &outline);
    find_teeth(evidence, &outline, &teeth);
    *tested = teeth.troughs.count >= TROUGHS_MIN &&
              teeth.height > DROP_SHARE * (outline.bytes[outline.count - 1] - outline.bytes[0]);
    return judgement;
}

// Collections may be many seconds apart, and each is a better sample than any tick, so fewer are needed.
static struct judgement judge_few_floors(const struct evidence *evidence)
{
    struct outline outline;
    evidence_outline(evidence, evidence->stretch, &outline);
    struct points floors = {.count = outline.count};
    for (size_t i = 0; i < outline.count; i++) {
        floors.seconds[i] = outline.seconds[i];
        floors.bytes[i] = outline.bytes[i];
    }
    size_t last = floors.count - 1;
    struct judgement judgement = {VERDICT_STEADY, slope(&floors, 0, last), NULL, evidence->stretch};
    double rise = floors.bytes[last] - floors.bytes[0],
           telling = evidence_telling(evidence, floors.bytes[last]);
    if (rise >= telling && climbs(&floors)) {
        judgement.verdict = VERDICT_GROWING;
    } else if (floors.bytes[last] - floors.bytes[last / 2] > evidence->least_bytes) {
        judgement.verdict = VERDICT_UNKNOWN;
        judgement.reason = FEW_COLLECTIONS;
    }
    return judgement;
}

struct judgement garbage_judge_floors(const struct evidence *evidence)
{
    int64_t count = evidence->stretch.to - evidence->stretch.from;
    if (count < FLOORS_MIN)
        return (struct judgement){VERDICT_UNKNOWN, NAN, "too few collections", evidence->stretch};
    return count < VERDICT_SAMPLES_MIN ? judge_few_floors(evidence) : judge_sawtooth(evidence);
}
