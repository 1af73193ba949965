#include "analysis/explain/diagnosis.h"

#include "analysis/explain/gaps.h"
#include "analysis/explain/growth.h"
#include "analysis/explain/neighbours.h"
#include "analysis/explain/origins.h"
#include "analysis/explain/peaks.h"
#include "analysis/explain/relatives.h"
#include "analysis/explain/resident.h"
#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"

#include <math.h>

#define WATCH_MS 10000
#define WATCH_SAMPLES 40
#define SAMPLE_MIN_MS 10
#define URGENT_MS 30000   // a leak with so little time left is told at once
#define SURVEYING_MS 5000 // for one round; further members of a family are left unread
#define UNASKED_RSS_MAX (512 * MIB)
#define SURVEYED_MIN 2 // however long they take
// Where a front end asks again and again, surveys are this far apart, or this many times their own length.
#define SURVEY_GAP_MIN_MS 3000
#define REST_FACTOR 20

// Shares of the time. The first survey comes late enough to meet blocks whose sites are known, and early
// enough to be there at Ctrl-C. The others follow only where they can settle something.
#define FIRST_SURVEY_AT 0.2
#define PLAIN_AT 0.35
#define SECOND_SURVEY_AT 0.65
#define EXTENSION 0.5 // twice, to meet a collection

struct session {
    struct diagnosis *diagnosis;
    struct inspection *inspection;
    const struct diagnosis_terms *terms;
    uint64_t watch_ms, watched_ms;
};

// A poll may drop a target that has ended.
static void list_members(const struct session *session)
{
    target_list *members = &session->diagnosis->members;
    members->count = 0;
    vec_each (target, &session->inspection->targets)
        if (!session->terms->only || *target == session->terms->only)
            vec_push(members, *target);
}

static bool goes_on(const struct session *session)
{
    return session->terms->may_wait && !progress_cancelled() && !session->inspection->left &&
           inspection_is_running(session->inspection);
}

// It samples more often than the inspection would, so that a short watch has enough for a verdict.
static void watch_until(struct session *session, double share)
{
    uint64_t goal_ms = (uint64_t)(share * (double)session->watch_ms), sampled_ms = clock_now_ms();
    uint64_t step_ms = MAX(SAMPLE_MIN_MS, session->watch_ms / WATCH_SAMPLES);
    while (session->watched_ms < goal_ms && goes_on(session) &&
           progress_step("watching", session->watched_ms, MAX(goal_ms, session->watch_ms))) {
        uint64_t began_ms = clock_now_ms(),
                 due_ms = MIN(session->inspection->next_tick_ms, sampled_ms + step_ms);
        session->inspection->next_tick_ms = due_ms;
        inspection_poll(session->inspection, -1, goal_ms - session->watched_ms);
        sampled_ms = session->inspection->next_tick_ms == due_ms ? sampled_ms : clock_now_ms();
        session->watched_ms += clock_now_ms() - began_ms;
    }
    list_members(session);
}

// Its size and what it has gained so far, of which a little counts for much.
static double urgency(struct target *target)
{
    const struct trends *trends = trends_of(target);
    double gain = series_last(&trends->rss) - series_at(&trends->rss, 0);
    return series_last(&trends->rss) + 100 * MAX(0, gain);
}

static int compare_urgency(const void *left, const void *right)
{
    return COMPARE(urgency(*(struct target *const *)right), urgency(*(struct target *const *)left));
}

enum round {
    ROUND_FIRST,
    ROUND_MIDDLE,
    ROUND_LAST,
};

static bool is_outdated(const struct observation *observation)
{
    int64_t then = observation->latest->rss_bytes, now = observation->target->snapshot.rss_bytes;
    return growth_has_outdated_survey(observation) ||
           (!verdicts_has_runtime_heap(observation->target) &&
            llabs(now - then) > MAX(then / 4, (int64_t)LARGE_BYTES_MIN));
}

static bool needs_survey(const struct session *session, struct target *target, enum round round)
{
    const struct surveys *surveys = surveys_of(target);
    if (session->terms->rss_max_bytes && target->snapshot.rss_bytes > session->terms->rss_max_bytes)
        return false;
    if (round == ROUND_FIRST)
        return !surveys->count || (session->terms->force_survey && target_can(target, TARGET_STOPPABLE));
    if (!target_can(target, TARGET_STOPPABLE))
        return false;
    SCOPED(observation_deinit) struct observation observation;
    observation_init(&observation, target, NULL);
    const struct survey *latest = observation.latest;
    if (surveys->count && !session->terms->may_wait &&
        target->snapshot.elapsed_ms - latest->elapsed_ms <
            (int64_t)MAX(SURVEY_GAP_MIN_MS, REST_FACTOR * latest->took_ms))
        return false;
    return growth_needs_survey(&observation) ||
           (round == ROUND_LAST && surveys->count && is_outdated(&observation));
}

static void survey_members(struct session *session, enum round round)
{
    scoped_vec target_list order = {0};
    vec_each (member, &session->diagnosis->members)
        vec_push(&order, *member);
    vec_sort(&order, compare_urgency);
    uint64_t began_ms = clock_now_ms();
    size_t surveyed = 0;
    vec_each (target, &order) {
        if (progress_cancelled() || (surveyed >= SURVEYED_MIN && clock_now_ms() - began_ms > SURVEYING_MS))
            return;
        if (needs_survey(session, *target, round)) {
            surveys_add(*target, session->terms->walk);
            surveyed++;
        }
    }
}

static void find_in(struct target *target, bool with_gaps, struct findings *findings)
{
    SCOPED(observation_deinit) struct observation observation;
    observation_init(&observation, target, findings);
    peaks_find_oom(&observation);
    growth_find(&observation);
    peaks_find_spike(&observation);
    resident_find(&observation);
    origins_find(&observation);
    if (with_gaps)
        gaps_find(&observation);
}

// A process that lives for one job grows from its start to its end, and so does any worker as it starts.
static bool was_seen_briefly(const struct diagnosis *diagnosis, struct target *target)
{
    double family_ms = observation_ms(&(struct observation){.target = diagnosis->members.items[0]});
    return observation_ms(&(struct observation){.target = target}) < fmin(WATCH_MS, family_ms / 2);
}

// It is told of the family, as the newcomer may be gone before anyone can look again.
static void doubt_growth(struct diagnosis *diagnosis, struct finding *finding)
{
    struct findings *findings = &diagnosis->findings;
    double seen_ms = observation_ms(&(struct observation){.target = finding->target});
    *finding =
        (struct finding){.kind = FINDING_UNEXPLAINED,
                         .target = diagnosis->members.items[0],
                         .importance = 1,
                         .subject = finding->subject,
                         .location = finding->location,
                         .headline = findings_format(
                             findings, "pid %d is new, and %s was too short to tell its start from a leak",
                             finding->target->snapshot.pid, format_duration(seen_ms).text),
                         .evidence = finding->headline,
                         .command = "explain 60s",
                         .awaits_verdict = true};
}

// Of one that has come and gone, only a kill for memory is still news.
static void discount_brief_members(struct diagnosis *diagnosis)
{
    size_t kept = 0;
    vec_each (finding, &diagnosis->findings.list) {
        bool brief = finding->kind != FINDING_OOM && was_seen_briefly(diagnosis, finding->target);
        if (brief && *finding->target->snapshot.ended)
            continue;
        if (brief && finding->kind == FINDING_GROWING && !(finding->time_left_ms < URGENT_MS))
            doubt_growth(diagnosis, finding);
        diagnosis->findings.list.items[kept++] = *finding;
    }
    diagnosis->findings.list.count = kept;
}

// A helper that has come and gone, or a process that is smaller than those that were read, is no gap.
static bool matters(const struct diagnosis *diagnosis, struct target *target)
{
    bool is_first = target == diagnosis->members.items[0];
    if (surveys_of(target)->count)
        return is_first ||
               (!*target->snapshot.ended && target->snapshot.rss_bytes >= (int64_t)LARGE_BYTES_MIN);
    vec_each (member, &diagnosis->members)
        if (surveys_of(*member)->count && (*member)->snapshot.rss_bytes >= target->snapshot.rss_bytes)
            return false;
    return is_first || (!*target->snapshot.ended && target->snapshot.rss_bytes >= (int64_t)LARGE_BYTES_MIN);
}

// The members share one limit, so the time that is left follows from the growth of all.
static void add_up_growth(struct diagnosis *diagnosis)
{
    double found = 0;
    vec_each (finding, &diagnosis->findings.list)
        if (finding->kind == FINDING_GROWING && !*finding->target->snapshot.ended)
            found += finding->family_bytes_per_s ?: finding->bytes_per_s;
    diagnosis->bytes_per_s = found;
    if (diagnosis->members.count == 1 || !found)
        return;
    diagnosis->bytes_per_s = fmax(found, relatives_rise_per_s(&diagnosis->members));
    vec_each (finding, &diagnosis->findings.list) {
        const struct memory_limit *limit = &trends_of(finding->target)->limit;
        if (finding->kind == FINDING_GROWING && finding->time_left_ms >= 0 && limit->limit_bytes)
            finding->time_left_ms = fmin(
                finding->time_left_ms, round(1000 * (double)limit->headroom_bytes / diagnosis->bytes_per_s));
    }
}

static void draw_findings(struct diagnosis *diagnosis)
{
    findings_deinit(&diagnosis->findings);
    diagnosis->findings = (struct findings){0};
    diagnosis->surveyed = 0;
    diagnosis->pause_ms = 0;
    vec_each (member, &diagnosis->members) {
        const struct surveys *surveys = surveys_of(*member);
        find_in(*member, matters(diagnosis, *member), &diagnosis->findings);
        diagnosis->surveyed += surveys->count > 0;
        diagnosis->pause_ms += (*member)->snapshot.counted ? (*member)->snapshot.pause_ms : 0;
        diagnosis->pause_ms += surveys->earlier_pause_ms;
        for (size_t i = 0; i < surveys->count; i++)
            diagnosis->pause_ms += surveys->taken[i].pause_ms;
    }
    if (diagnosis->members.count > 1) {
        discount_brief_members(diagnosis);
        relatives_compare(&diagnosis->members, &diagnosis->findings);
    }
    neighbours_find(&diagnosis->members, &diagnosis->findings);
    findings_sort(&diagnosis->findings);
    add_up_growth(diagnosis);
}

static bool is_idle(struct target *target)
{
    const struct trends *trends = trends_of(target);
    return series_last_change(&trends->rss, trends->samples) < trends->samples / 4 &&
           series_last_change(&trends->heap, trends->samples) < trends->samples / 4 &&
           series_last_change(&trends->collector.used, trends->samples) < trends->samples / 4;
}

// A leak that leaves no time to wait, or an idle process whose memory is accounted for.
static bool is_plain(struct diagnosis *diagnosis)
{
    draw_findings(diagnosis);
    const struct finding *first = diagnosis->findings.list.items;
    if (!diagnosis->findings.list.count || first->kind == FINDING_UNEXPLAINED)
        return false;
    if (first->kind == FINDING_GROWING)
        return first->time_left_ms < URGENT_MS;
    int64_t found = 0;
    vec_each (finding, &diagnosis->findings.list)
        found +=
            finding->target == first->target && finding->kind != FINDING_UNEXPLAINED ? finding->bytes : 0;
    vec_each (member, &diagnosis->members)
        if (!is_idle(*member))
            return false;
    return found >= first->target->snapshot.rss_bytes / 2;
}

static bool awaits_collection(struct diagnosis *diagnosis)
{
    draw_findings(diagnosis);
    vec_each (finding, &diagnosis->findings.list)
        if (finding->kind == FINDING_UNEXPLAINED && finding->awaits_verdict &&
            observation_has_collector(&(struct observation){.target = finding->target}))
            return true;
    return false;
}

static void watch_and_survey(struct session *session)
{
    bool own_time = !session->terms->time_given;
    watch_until(session, FIRST_SURVEY_AT * fmin(1, WATCH_MS / (double)session->watch_ms));
    survey_members(session, ROUND_FIRST);
    watch_until(session, PLAIN_AT);
    if (own_time && goes_on(session) && is_plain(session->diagnosis))
        return;
    watch_until(session, SECOND_SURVEY_AT);
    survey_members(session, ROUND_MIDDLE);
    watch_until(session, 1);
    survey_members(session, ROUND_LAST);
    for (int times = 1; times <= 2 && own_time && goes_on(session) && awaits_collection(session->diagnosis);
         times++) {
        watch_until(session, 1 + times * EXTENSION);
        survey_members(session, ROUND_LAST);
    }
}

struct target *diagnosis_scope(struct target *shown)
{
    const struct inspection *inspection = shown->inspection;
    bool related = inspection->options.family || inspection->options.trace.follow_forks;
    return related && shown == inspection->targets.items[0] ? NULL : shown;
}

struct diagnosis_terms diagnosis_terms_unasked(struct target *target)
{
    return (struct diagnosis_terms){.only = diagnosis_scope(target),
                                    .keep_surveys = true,
                                    .rss_max_bytes = UNASKED_RSS_MAX,
                                    .walk.never_stop = true};
}

void diagnosis_make(struct diagnosis *diagnosis, struct inspection *inspection,
                    const struct diagnosis_terms *terms)
{
    *diagnosis = (struct diagnosis){0};
    struct session session = {diagnosis, inspection, terms,
                              .watch_ms = terms->time_given ? terms->time_ms : WATCH_MS};
    list_members(&session);
    vec_each (member, &diagnosis->members)
        if (!terms->keep_surveys &&
            (target_can(*member, TARGET_STOPPABLE) || !target_can(*member, TARGET_LIVE)))
            surveys_clear(*member);
    progress_guard(NULL); // each step of a survey has its own
    if (goes_on(&session) && session.watch_ms) {
        watch_and_survey(&session);
    } else {
        survey_members(&session, ROUND_LAST);
        survey_members(&session, ROUND_FIRST);
    }
    draw_findings(diagnosis);
}

void diagnosis_deinit(struct diagnosis *diagnosis)
{
    vec_deinit(&diagnosis->members);
    findings_deinit(&diagnosis->findings);
}
