#include "analysis/explain/growth.h"

#include "analysis/explain/gains.h"
#include "analysis/explain/origins.h"
#include "analysis/explain/resident.h"
#include "base/units.h"

#include <math.h>
#include <string.h>

#define SITES_MAX 64             // that are named; the verdicts come fastest first
#define OUTDATED_SHARE 0.05      // of a holder
#define MINOR_SHARE 0.1          // of the fastest growth, below which another is not worth a finding
#define RISE_BYTES_MIN MIB       // for a rise that has no verdict or no site to be worth telling
#define COMPILER_BYTES (8 * MIB) // what a JIT compiler and class loading take in a few seconds of warm-up

// The growing sites of one holder, or those at one line.
struct growth {
    const struct holder_list *list;
    const struct holder *holder; // NULL if none is known
    struct stack *stack;         // of the fastest site; NULL if only the surveys show the growth
    double bytes_per_s;
    int64_t site_bytes;
    bool managed;   // its sites are of objects in a runtime's own heap
    bool by_origin; // its figures are from the groups of the surveys
    bool unreached; // it has no holder because no root was seen to reach its blocks
};

typedef VEC(struct growth) growth_list;

static double rise_of(const struct observation *observation, double bytes_per_s)
{
    return bytes_per_s * observation_ms(observation) / 1000;
}

// The holder that has most of the site's blocks.
static void find_holder(const struct holder_list *list, uint32_t site, struct growth *growth)
{
    int64_t most = 0;
    const struct holder *top = NULL;
    vec_each (row, &list->rows) {
        top = row->parent == NO_HOLDER ? row : top;
        for (size_t i = 0; i < HOLDER_SITES; i++) {
            if (row->sites[i].location && row->sites[i].site == site && row->sites[i].bytes > most && top &&
                top->kind != HOLDER_OTHER) {
                most = row->sites[i].bytes;
                *growth = (struct growth){.list = list, .holder = top};
            }
        }
    }
}

// What no root reached may be garbage, or have been on its way somewhere while the process ran.
static bool is_lost_for_good(const struct observation *observation, const struct holder_list *list)
{
    const struct survey *survey = observation->latest;
    return list == &survey->runtime
               ? !observation_has_collector(observation)
               : survey->lost_bytes && survey->lost_bytes >= survey->unreached_bytes / 16;
}

static void add_site(const struct observation *observation, const struct assessment *verdict,
                     growth_list *growths)
{
    const struct survey *survey = observation->latest;
    struct growth place = {0}, *growth = NULL;
    find_holder(&survey->runtime, verdict->site->id, &place);
    if (!place.holder)
        find_holder(&survey->native, verdict->site->id, &place);
    if (place.holder && place.holder->kind == HOLDER_UNREACHABLE &&
        !is_lost_for_good(observation, place.list))
        place = (struct growth){.unreached = place.list == &survey->native};
    place.stack = verdict->site->stack;
    vec_each (other, growths)
        if ((place.holder && other->holder == place.holder && place.holder->kind != HOLDER_UNREACHABLE) ||
            ((!place.holder || other->holder == place.holder) &&
             strcmp(stack_location(other->stack), stack_location(place.stack)) == 0))
            growth = growth ?: other;
    growth = growth ?: vec_push(growths, place);
    growth->bytes_per_s += verdict->judgement.bytes_per_s;
    growth->site_bytes += verdict->bytes;
    growth->managed |= verdict->site->managed;
}

static bool is_warm_up(const struct observation *observation, double native_bytes_per_s)
{
    const struct runtime *runtime = runtime_named(observation->target->snapshot.runtime);
    return verdicts_has_runtime_heap(observation->target) && !(runtime && runtime->precompiled) &&
           rise_of(observation, native_bytes_per_s) < COMPILER_BYTES;
}

// The holders of the same heap in the oldest survey.
static const struct holder_list *first_list(const struct observation *observation,
                                            const struct growth *growth)
{
    const struct survey *first = observation->surveys->taken;
    return growth->list == &observation->latest->native ? &first->native : &first->runtime;
}

// A full cache gets new blocks for old ones, which the agent never saw.
static bool is_turnover(const struct observation *observation, const struct growth *growth)
{
    const struct holder_list *before = first_list(observation, growth);
    uint32_t row = growth->holder ? holder_list_find(before, growth->holder->id) : NO_HOLDER;
    if (row == NO_HOLDER || observation->surveys->count < 2)
        return false;
    double expected = growth->bytes_per_s * (double)(growth->list->time_ms - before->time_ms) / 1000;
    return (double)(growth->holder->retained_bytes - before->rows.items[row].retained_bytes) < expected / 4;
}

// The descriptors of goroutines are counted with those.
static bool is_of_goroutines(struct stack *stack)
{
    return stack_matches(stack, "runtime.newproc1");
}

static bool can_name_growth(const struct observation *observation, const struct site_stats *site)
{
    return site_is_malloc(site) ||
           (site->managed && origins_apply(observation->target) && !is_of_goroutines(site->stack));
}

static void list_by_sites(const struct observation *observation, growth_list *growths)
{
    size_t sites = 0;
    assessments_each (verdict, &observation->verdicts)
        if (verdict->site && can_name_growth(observation, verdict->site) &&
            judgement_growth(&verdict->judgement) > 0 && sites++ < SITES_MAX)
            add_site(observation, verdict, growths);
    size_t kept = 0;
    vec_each (growth, growths)
        if ((growth->managed || !is_warm_up(observation, growth->bytes_per_s)) &&
            !is_turnover(observation, growth))
            growths->items[kept++] = *growth;
    growths->count = kept;
}

static const enum subject wholes[] = {SUBJECT_RUNTIME_HEAP, SUBJECT_RSS, SUBJECT_HEAP};

// The verdict on a whole figure that grows, or NULL.
static const struct assessment *find_growing(const struct observation *observation)
{
    for (size_t i = 0; i < COUNT_OF(wholes); i++) {
        const struct assessment *verdict = observation_verdict(observation, wholes[i]);
        if (verdict->judgement.verdict == VERDICT_GROWING &&
            (wholes[i] == SUBJECT_RUNTIME_HEAP || !is_warm_up(observation, verdict->judgement.bytes_per_s)))
            return verdict;
    }
    return NULL;
}

// The verdict on a whole figure that may be growing, or NULL.
static const struct assessment *find_doubtful(const struct observation *observation)
{
    for (size_t i = 0; i < COUNT_OF(wholes); i++) {
        const struct assessment *verdict = observation_verdict(observation, wholes[i]);
        if (verdict->bytes == UNKNOWN && verdict->subject != SUBJECT_RUNTIME_HEAP)
            continue;
        if (verdicts_is_open(observation->target, verdict) &&
            (verdict->subject == SUBJECT_RUNTIME_HEAP ||
             rise_of(observation, verdict->judgement.bytes_per_s) >= RISE_BYTES_MIN))
            return verdict;
    }
    return NULL;
}

// Two surveys name the holder of a growth that has a verdict. Without one it takes three, since any holder
// may be larger at one moment than at another.
static void list_by_surveys(const struct observation *observation, growth_list *growths)
{
    scoped_vec gain_list gains = {0};
    bool judged = growths->count || find_growing(observation);
    if (observation->surveys->count >= (judged ? 2 : SURVEYS_MAX))
        gains_of_holders(observation->surveys, &gains);
    vec_each (gain, &gains) {
        struct growth *match = NULL;
        vec_each (growth, growths)
            if (growth->holder == gain->holder ||
                (!match && !growth->holder && growth->bytes_per_s > gain->bytes_per_s / 3 &&
                 growth->bytes_per_s < gain->bytes_per_s * 3))
                match = growth;
        match = match ?: vec_push(growths, (struct growth){.bytes_per_s = gain->bytes_per_s});
        match->list = gain->list;
        match->holder = gain->holder;
    }
}

// A heap that only grows is collected ever more rarely, so its sites may wait long for a verdict.
static void list_by_origins(const struct observation *observation, growth_list *growths)
{
    scoped_vec origin_gain_list gains = {0};
    origins_list_gains(observation, GROUP_OBJECTS, &gains);
    vec_each (gain, &gains) {
        struct stack *stack = gain->group->stack;
        struct growth *match = NULL;
        if (is_of_goroutines(stack))
            continue;
        vec_each (growth, growths)
            if (growth->managed && strcmp(stack_location(growth->stack), stack_location(stack)) == 0)
                match = growth;
        match = match ?: vec_push(growths, (struct growth){0});
        if (!match->by_origin) // these figures do not trail
            *match = (struct growth){.stack = stack, .managed = true, .by_origin = true};
        match->bytes_per_s += gain->bytes_per_s;
        match->site_bytes += gain->group->bytes;
    }
}

static void list_growths(const struct observation *observation, growth_list *growths)
{
    list_by_sites(observation, growths);
    list_by_origins(observation, growths);
    list_by_surveys(observation, growths);
}

static double total_rate(const growth_list *growths, bool only_with_holder)
{
    double bytes_per_s = 0;
    vec_each (growth, growths)
        bytes_per_s += growth->holder || !only_with_holder ? growth->bytes_per_s : 0;
    return bytes_per_s;
}

bool growth_needs_survey(const struct observation *observation)
{
    if (observation->latest->has_groups) // nothing else shows goroutines
        return true;
    scoped_vec growth_list growths = {0};
    list_growths(observation, &growths);
    const struct assessment *growing = find_growing(observation);
    double wanted = MAX(total_rate(&growths, false), growing ? growing->judgement.bytes_per_s : 0);
    if (wanted > 0)
        return observation->surveys->count < 2 && total_rate(&growths, true) < wanted / 2;
    if (observation->surveys->count < 2)
        return find_doubtful(observation);
    scoped_vec gain_list gains = {0};
    gains_of_holders(observation->surveys, &gains);
    return gains.count;
}

bool growth_has_outdated_survey(const struct observation *observation)
{
    const struct survey *latest = observation->latest;
    double age_s = (double)(observation->target->snapshot.elapsed_ms - latest->elapsed_ms) / 1000;
    scoped_vec growth_list growths = {0};
    list_growths(observation, &growths);
    vec_each (growth, &growths)
        if (growth->holder &&
            growth->bytes_per_s * age_s > OUTDATED_SHARE * (double)growth->holder->retained_bytes)
            return true;
    const struct assessment *rss = observation_verdict(observation, SUBJECT_RSS);
    return !growths.count &&
           judgement_growth(&rss->judgement) * age_s > OUTDATED_SHARE * (double)latest->rss_bytes;
}

// The limit is the runtime's own for what grows in its heap.
static double time_left_ms(const struct observation *observation, double bytes_per_s, bool in_runtime_heap)
{
    const struct trends *trends = trends_of(observation->target);
    const struct assessment *floor = observation_verdict(observation, SUBJECT_RUNTIME_HEAP);
    int64_t limit_bytes = trends->collector.latest.limit_bytes;
    int64_t used_bytes = MAX(floor->bytes, observation->latest->runtime.total_bytes);
    double room = trends->limit.limit_bytes ? (double)trends->limit.headroom_bytes : NAN;
    if (in_runtime_heap && verdicts_has_runtime_heap(observation->target) && limit_bytes > 0)
        room = fmin(room, (double)MAX(0, limit_bytes - used_bytes));
    return *observation->target->snapshot.ended ? NAN : round(1000 * room / bytes_per_s);
}

static const char *describe_evidence(const struct observation *observation, const struct growth *growth)
{
    const struct surveys *surveys = observation->surveys;
    bool lost = growth->holder && growth->holder->kind == HOLDER_UNREACHABLE;
    if (growth->managed)
        return findings_format(observation->findings,
                               "it gained %s in %s, and collections do not free its objects",
                               format_size(rise_of(observation, growth->bytes_per_s)).text,
                               format_duration(observation_ms(observation)).text);
    if (growth->stack)
        return findings_format(observation->findings, "it has kept %s of what it allocated in %s%s",
                               format_size((double)growth->site_bytes).text,
                               format_duration(observation_ms(observation)).text,
                               lost                ? ", and nothing points to those blocks"
                               : growth->unreached ? ", and no root was seen to reach them"
                                                   : "");
    double span_ms = (double)(growth->list->time_ms - first_list(observation, growth)->time_ms);
    return findings_format(observation->findings, "it gained %s over %zu readings of the heap in %s",
                           format_size(growth->bytes_per_s * span_ms / 1000).text, surveys->count,
                           format_duration(span_ms).text);
}

// A managed object does not know its site. It is the one whose floor rises about as fast, if only one does.
static struct stack *find_managed_site(const struct observation *observation, double bytes_per_s)
{
    struct trends *trends = trends_of(observation->target);
    struct stretch stretch = trends_counted(trends);
    struct window clock[3] = {0};
    const struct site_stats *found = NULL;
    if (stretch.to - stretch.from < (int64_t)COUNT_OF(clock))
        return NULL;
    series_windows(&trends->clock, stretch, clock, COUNT_OF(clock));
    double expected = bytes_per_s * (clock[2].low - clock[0].low) / 1000;
    vec_each (site, &observation->target->snapshot.stats.sites) {
        struct window thirds[3] = {0};
        SCOPED(series_deinit)
        struct series series = site->managed ? site_series_get(&trends->sites, site->id) : (struct series){0};
        series_windows(&series, stretch, thirds, COUNT_OF(thirds));
        double rise = thirds[2].low - thirds[0].low;
        if (rise < expected / 2 || rise > expected * 2)
            continue;
        if (found)
            return NULL;
        found = site;
    }
    return found ? found->stack : NULL;
}

// The kill's finding comes first, and takes in the growth that caused it.
static bool tell_oom(const struct observation *observation, const struct finding *growing,
                     const struct holder *holder)
{
    vec_each (oom, &observation->findings->list) {
        if (oom->kind != FINDING_OOM || oom->target != observation->target || !growing->stack ||
            oom->stack != growing->stack)
            continue;
        oom->bytes_per_s = growing->bytes_per_s;
        oom->time_left_ms = NAN;
        oom->evidence = findings_format(observation->findings, "it grew by %s/s%s%s; %s",
                                        format_size(oom->bytes_per_s).text, holder ? " in " : "",
                                        holder ? holder->name : "", oom->evidence);
        return true;
    }
    return false;
}

static void add_growth(const struct observation *observation, const struct growth *growth,
                       double whole_bytes_per_s)
{
    const struct holder *holder = growth->holder;
    struct findings *findings = observation->findings;
    struct finding finding = {
        .kind = FINDING_GROWING,
        .bytes = holder ? holder->retained_bytes : growth->site_bytes,
        .bytes_per_s = growth->bytes_per_s,
        .time_left_ms =
            time_left_ms(observation, whole_bytes_per_s, growth->list == &observation->latest->runtime),
        .evidence = describe_evidence(observation, growth),
        .stack = growth->stack ?: find_managed_site(observation, growth->bytes_per_s),
        .location = holder ? holder->sites[0].location : NULL,
        .estimated = growth->stack ? growth->managed || observation->target->snapshot.stats.estimated
                                   : growth->list->notes.estimated};
    if (tell_oom(observation, &finding, holder))
        return;
    const char *state = NULL;
    if (holder && holder->kind != HOLDER_UNREACHABLE) {
        finding.subject = holder->name;
        finding.command = observation_holder_command(observation, growth->list, holder);
        state = observation_describe_holder(observation, holder);
    } else {
        finding.subject = growth->stack ? stack_location(growth->stack) : holder->contents[0].type ?: holder->name;
        finding.command = growth->list == &observation->latest->runtime
                              ? observation_holder_command(observation, growth->list, holder)
                          : holder || growth->unreached ? "leaks"
                                                        : "sites full 3";
        finding.needs_time = growth->list != &observation->latest->runtime;
        const char *size = observation_size(observation, (uint64_t)finding.bytes);
        state = holder ? findings_format(findings, "%s is lost so far, most of it in %s", size,
                                         holder->contents[0].type ?: "blocks")
                       : findings_format(findings, "%s holds %s", finding.subject,
                                         format_size((double)finding.bytes).text);
    }
    finding.headline =
        findings_format(findings, "Growing %s/s: %s", format_size(growth->bytes_per_s).text, state);
    observation_find(observation, finding);
}

static struct stack *fastest_mapping(const struct observation *observation)
{
    assessments_each (verdict, &observation->verdicts)
        if (verdict->site && verdict->site->mapping && judgement_growth(&verdict->judgement) > 0)
            return verdict->site->stack;
    return NULL;
}

// Growth that no block of malloc's and no holder accounts for.
static void add_remainder(const struct observation *observation, const struct assessment *verdict,
                          double bytes_per_s)
{
    enum part part = verdict->subject == SUBJECT_RSS ? gains_largest_part(observation->surveys) : PARTS;
    // A collector spreads garbage over its heap, and its holders have not grown.
    if ((part == PART_RUNTIME || verdict->subject == SUBJECT_RUNTIME_HEAP) &&
        verdicts_has_runtime_heap(observation->target) && observation->latest->has_runtime &&
        observation->surveys->count > 1)
        return;
    struct finding finding = {
        .bytes = verdict->bytes, .subject = subject_name(verdict->subject), .command = "rss"};
    if (part != PARTS)
        finding = resident_describe_part(observation, part);
    else
        finding.headline =
            findings_format(observation->findings, "its %s is %s, and %s",
                            verdict->subject == SUBJECT_RSS ? "RSS" : finding.subject,
                            format_size((double)verdict->bytes).text,
                            observation->surveys->count > 1 ? "no site or holder accounts for the rise"
                                                            : "what holds the rise was not seen");
    bool is_leak = part != PART_FILES && part != PART_MALLOC_FREE;
    finding.kind = is_leak ? FINDING_GROWING : finding.kind;
    finding.importance = is_leak ? 0 : (double)finding.bytes;
    finding.bytes_per_s = bytes_per_s;
    finding.time_left_ms = part == PART_FILES ? NAN : verdict->time_left_ms;
    finding.stack = part >= PART_RUNTIME ? fastest_mapping(observation) : finding.stack;
    if (verdict->subject == SUBJECT_RUNTIME_HEAP && origins_apply(observation->target))
        finding.stack = find_managed_site(observation, bytes_per_s);
    finding.headline = findings_format(observation->findings, "Growing %s/s: %s",
                                       format_size(bytes_per_s).text, finding.headline);
    finding.evidence = findings_format(observation->findings, "%s rose throughout %s%s%s",
                                       verdict->subject == SUBJECT_RSS ? "RSS" : "it",
                                       format_duration(observation_ms(observation)).text,
                                       finding.evidence ? "; " : "", finding.evidence ?: "");
    if (is_leak || survey_is_large(observation->latest, (uint64_t)finding.bytes))
        observation_find(observation, finding);
}

static bool is_only_garbage(const struct observation *observation)
{
    return observation_verdict(observation, SUBJECT_RUNTIME_HEAP)->judgement.verdict == VERDICT_STEADY ||
           origins_show_no_growth(observation);
}

// Two surveys in which nothing has grown settle it.
static void add_doubt(const struct observation *observation, const struct assessment *verdict)
{
    const struct survey *latest = observation->latest;
    if (origins_apply(observation->target)
            ? is_only_garbage(observation)
            : (latest->has_runtime || latest->has_native) && observation->surveys->count > 1 &&
                  (observation->surveys->count == SURVEYS_MAX || !growth_needs_survey(observation)))
        return;
    observation_find(
        observation,
        (struct finding){.kind = FINDING_UNEXPLAINED,
                         .importance = 1 + fmax(0, rise_of(observation, verdict->judgement.bytes_per_s)),
                         .subject = subject_name(verdict->subject),
                         .headline = findings_format(
                             observation->findings, "%s was too short to tell whether its %s grows",
                             format_duration(observation_ms(observation)).text,
                             verdict->subject == SUBJECT_RSS ? "RSS" : subject_name(verdict->subject)),
                         .evidence = verdict->judgement.reason,
                         .command = "explain 60s",
                         .awaits_verdict = true});
}

// Returns how fast they grow together.
static double add_goroutine_leaks(const struct observation *observation, double other_bytes_per_s)
{
    struct findings *findings = observation->findings;
    scoped_vec origin_gain_list gains = {0};
    double bytes_per_s = 0;
    origins_list_gains(observation, GROUP_GOROUTINES, &gains);
    vec_each (gain, &gains)
        bytes_per_s += gain->bytes_per_s;
    vec_each (gain, &gains) {
        struct finding finding = origins_describe_goroutines(observation, gain->group);
        finding.kind = FINDING_GROWING;
        finding.bytes_per_s = gain->bytes_per_s;
        finding.time_left_ms = time_left_ms(observation, bytes_per_s + other_bytes_per_s, false);
        finding.headline = findings_format(findings, "Growing %s/s: %s", format_size(gain->bytes_per_s).text,
                                           finding.headline);
        finding.evidence = findings_format(findings, "%.*f more each second, and hardly any ends; %s",
                                           gain->per_s < 10, gain->per_s, finding.evidence);
        observation_find(observation, finding);
    }
    return bytes_per_s;
}

void growth_find(const struct observation *observation)
{
    scoped_vec growth_list growths = {0};
    list_growths(observation, &growths);
    double explained = total_rate(&growths, false), fastest = 0;
    vec_each (growth, &growths)
        fastest = MAX(fastest, growth->bytes_per_s);
    vec_each (growth, &growths)
        if (growth->bytes_per_s >= MINOR_SHARE * fastest)
            add_growth(observation, growth, explained);
    double of_goroutines = add_goroutine_leaks(observation, explained);
    explained += of_goroutines;
    const struct assessment *growing = find_growing(observation), *doubtful = find_doubtful(observation);
    double remainder = growing ? growing->judgement.bytes_per_s - explained : 0;
    if (remainder > 2 * explained &&
        rise_of(observation, remainder) >= (explained ? RISE_BYTES_MIN : RISE_BYTES_MIN / 4))
        add_remainder(observation, growing, remainder);
    else if (doubtful && !growths.count && !of_goroutines)
        add_doubt(observation, doubtful);
}
