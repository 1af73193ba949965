#include "analysis/explain/origins.h"

#include "base/units.h"

#include <string.h>

#define GOROUTINES_GAINED_MIN 4    // from each survey to the next
#define GAINED_FOR_EACH_ENDED 3    // a pool that fluctuates loses about as many as it gains
#define SAMPLED_GAIN_MIN (2 * MIB) // four samples at Go's rate
#define SPREAD_BYTES_MIN (64 * MIB)

#define SIZE(bytes) format_size((double)(bytes)).text

bool origins_apply(const struct target *target)
{
    const struct runtime *runtime = runtime_named(target->snapshot.runtime);
    return runtime && runtime->read_groups;
}

static bool has_all_surveys(const struct observation *observation)
{
    const struct surveys *surveys = observation->surveys;
    for (size_t i = 0; i < SURVEYS_MAX; i++)
        if (i == surveys->count || !surveys->taken[i].has_groups)
            return false;
    return observation->latest->elapsed_ms > surveys->taken->elapsed_ms;
}

// Each survey's groups, by their stacks.
struct group_index {
    struct map of_survey[SURVEYS_MAX];
};

static struct group_index index_groups(const struct surveys *surveys)
{
    struct group_index index = {0};
    for (size_t i = 0; i < surveys->count; i++)
        vec_each (group, &surveys->taken[i].groups)
            map_put(&index.of_survey[i], (uintptr_t)group->stack, group);
    return index;
}

static void group_index_deinit(struct group_index *index)
{
    for (size_t i = 0; i < SURVEYS_MAX; i++)
        map_deinit(&index->of_survey[i]);
}

static const struct origin_group *in_survey(const struct group_index *index, size_t survey,
                                            const struct origin_group *group)
{
    static const struct origin_group none = {0};
    return map_get(&index->of_survey[survey], (uintptr_t)group->stack) ?: &none;
}

static bool keeps_growing(const struct group_index *index, const struct origin_group *group)
{
    const struct origin_group *first = in_survey(index, 0, group);
    int64_t least = group->kind == GROUP_GOROUTINES ? GOROUTINES_GAINED_MIN : 1;
    for (size_t i = 1; i < SURVEYS_MAX; i++)
        if (in_survey(index, i, group)->count - in_survey(index, i - 1, group)->count < least)
            return false;
    if (group->kind == GROUP_GOROUTINES)
        return group->count - first->count > GAINED_FOR_EACH_ENDED * (group->ended - first->ended);
    return group->fate == FATE_KEPT && group->bytes - first->bytes >= (int64_t)SAMPLED_GAIN_MIN;
}

void origins_list_gains(const struct observation *observation, enum group_kind kind, origin_gain_list *gains)
{
    if (!has_all_surveys(observation))
        return;
    SCOPED(group_index_deinit) struct group_index index = index_groups(observation->surveys);
    double seconds =
        (double)(observation->latest->elapsed_ms - observation->surveys->taken->elapsed_ms) / 1000;
    vec_each (group, &observation->latest->groups) {
        if (group->kind != kind || !keeps_growing(&index, group))
            continue;
        // By the count, since a collection shrinks the stacks of goroutines.
        double per_s = (double)(group->count - in_survey(&index, 0, group)->count) / seconds;
        vec_push(gains,
                 (struct origin_gain){group, per_s * (double)group->bytes / (double)group->count, per_s});
    }
}

bool origins_show_no_growth(const struct observation *observation)
{
    if (!has_all_surveys(observation) || !observation->target->snapshot.profiled)
        return false;
    SCOPED(group_index_deinit) struct group_index index = index_groups(observation->surveys);
    double gain = 0;
    vec_each (group, &observation->latest->groups)
        if (group->fate != FATE_FREED)
            gain += (double)group->bytes - (double)in_survey(&index, 0, group)->bytes;
    return gain < SAMPLED_GAIN_MIN;
}

struct finding origins_describe_goroutines(const struct observation *observation,
                                           const struct origin_group *group)
{
    struct findings *findings = observation->findings;
    const char *location = stack_location(group->stack);
    return (struct finding){
        .kind = FINDING_THREADS,
        .bytes = group->bytes,
        .subject = findings_format(findings, "goroutines started at %s", location),
        .headline =
            findings_format(findings, "%s goroutines started at %s take %s", format_count(group->count).text,
                            location, observation_size(observation, (uint64_t)group->bytes)),
        .evidence = group->waiting_at
                        ? findings_format(findings, "they wait at %s", stack_location(group->waiting_at))
                        : "they are running",
        .stack = group->stack,
        .command = "goroutines"};
}

static void find_goroutines(const struct observation *observation)
{
    vec_each (group, &observation->latest->groups) {
        if (group->kind != GROUP_GOROUTINES || !survey_is_large(observation->latest, (uint64_t)group->bytes))
            continue;
        struct finding finding = origins_describe_goroutines(observation, group);
        if (!observation_has_found(observation, finding.subject, NULL))
            observation_find(observation, finding);
    }
}

// The live objects that one line has allocated.
struct line {
    struct stack *stack;
    int64_t bytes, objects;
};

typedef VEC(struct line) line_list;

static void list_lines(const struct stats *stats, line_list *lines)
{
    SCOPED(map_deinit) struct map positions = {0}; // plus 1
    vec_each (site, &stats->sites) {
        if (!site->managed || site->live_bytes <= 0)
            continue;
        const char *location = stack_location(site->stack);
        uint64_t key = map_hash(0, location, strlen(location));
        size_t position = (uintptr_t)map_get(&positions, key);
        struct line *line =
            position ? &lines->items[position - 1] : vec_push(lines, (struct line){.stack = site->stack});
        map_put(&positions, key, (void *)(line - lines->items + 1));
        line->bytes = checked_add(line->bytes, site->live_bytes);
        line->objects = checked_add(line->objects, site->live_blocks);
    }
}

static void add_line(const struct observation *observation, const struct line *line, int64_t resident_bytes)
{
    const char *location = stack_location(line->stack);
    if (!observation_has_found(observation, location, NULL))
        observation_find(
            observation,
            (struct finding){.kind = FINDING_HELD,
                             .bytes = line->bytes,
                             .importance = (double)resident_bytes,
                             .subject = location,
                             .headline = findings_format(observation->findings, "%s is in %s objects from %s",
                                                         observation_size(observation, (uint64_t)line->bytes),
                                                         format_count(line->objects).text, location),
                             .evidence = "the runtime's profile has them as live",
                             .stack = line->stack,
                             .command = "sites full 3",
                             .estimated = true});
}

static void add_spread(const struct observation *observation, int64_t bytes, const struct line *largest)
{
    struct findings *findings = observation->findings;
    observation_find(
        observation,
        (struct finding){.kind = FINDING_HELD,
                         .bytes = bytes,
                         .importance = (double)bytes / 4,
                         .subject = "many small sites",
                         .headline = findings_format(findings, "%s is spread over many small sites",
                                                     observation_size(observation, (uint64_t)bytes)),
                         .evidence = findings_format(findings, "the largest of all is %s, with %s",
                                                     stack_location(largest->stack), SIZE(largest->bytes)),
                         .command = "sites",
                         .estimated = true});
}

static void add_unsampled(const struct observation *observation, int64_t bytes)
{
    const struct snapshot *snapshot = &observation->target->snapshot;
    bool was_on = snapshot->profiled && !snapshot->profile_is_recent;
    observation_find(
        observation,
        (struct finding){.kind = FINDING_UNEXPLAINED,
                         .bytes = bytes,
                         .importance = (double)bytes / 2,
                         .subject = part_names[PART_RUNTIME],
                         .headline =
                             findings_format(observation->findings, "%s is in live objects that have no site",
                                             observation_size(observation, (uint64_t)bytes)),
                         .evidence = was_on ? "the runtime's profile trails by up to two collections"
                                            : "they are older than its profile; a program that imports "
                                              "runtime/pprof and can write one has it on from the start",
                         .command = was_on ? "sites" : "rss"});
}

static void find_objects(const struct observation *observation)
{
    const struct snapshot *snapshot = &observation->target->snapshot;
    const struct survey *survey = observation->latest;
    // A ballast is live, and not resident.
    int64_t resident = survey->has_split
                           ? (int64_t)(survey->split.parts.bytes[PART_RUNTIME] + survey->split.swap_bytes)
                           : INT64_MAX;
    int64_t sampled = 0, spread = 0;
    scoped_vec line_list lines = {0};
    const struct line *largest = NULL;
    list_lines(&snapshot->stats, &lines);
    vec_each (line, &lines) {
        largest = largest && largest->bytes > line->bytes ? largest : line;
        sampled = checked_add(sampled, line->bytes);
        if (survey_is_large(survey, (uint64_t)MIN(line->bytes, resident)))
            add_line(observation, line, MIN(line->bytes, resident));
        else
            spread = checked_add(spread, line->bytes);
    }
    if (largest && MIN(spread, resident) >= MAX((int64_t)SPREAD_BYTES_MIN, survey->rss_bytes / 3))
        add_spread(observation, spread, largest);
    int64_t live = MIN(snapshot->collector.floor_bytes, resident);
    if (snapshot->collector.kind == COLLECTOR_OF_HEAP && live / 2 > sampled &&
        survey_is_large(survey, (uint64_t)(live - sampled)))
        add_unsampled(observation, live - sampled);
}

// What was live once stays resident until the scavenger gets to it. Up to the next goal, it is about to be
// used.
static void find_idle(const struct observation *observation)
{
    const struct survey *survey = observation->latest;
    const struct collector_state *collector = &observation->target->snapshot.collector;
    uint64_t idle = survey->split.parts.bytes[PART_RUNTIME_IDLE];
    double goal = (double)collector->floor_bytes * (1 + (double)MAX(0, collector->growth_percent) / 100);
    if ((double)idle < goal || !survey_is_large(survey, idle))
        return;
    observation_find(
        observation,
        (struct finding){
            .kind = FINDING_FREE,
            .bytes = (int64_t)idle,
            .subject = part_names[PART_RUNTIME_IDLE],
            .headline = findings_format(observation->findings, "%s is free but kept by the runtime",
                                        observation_size(observation, idle)),
            .evidence = "it gives such pages back slowly, or at once if the program calls debug.FreeOSMemory",
            .command = "rss"});
}

void origins_find(const struct observation *observation)
{
    if (!origins_apply(observation->target))
        return;
    find_goroutines(observation);
    find_objects(observation);
    find_idle(observation);
}
