#include "store/records.h"

#include <math.h>

#define SITE_MAPPING 1
#define SITE_ESTIMATED 2
#define SITE_HAS_PEAKS 4 // a recording without it lacks their fields
#define SITE_SUPERSEDED 8
#define SITE_MANAGED 16

int64_t to_thousandths(double value)
{
    return fabs(value) < 9e15 ? llround(value * 1000) : UNKNOWN;
}

double from_thousandths(int64_t value)
{
    return value == UNKNOWN ? NAN : (double)value / 1000;
}

#define FIRST_COUNTED 7 // the fields from here on are unknown without an agent

// The depth, the sampling interval and the resets are known for a runtime's profile too.
static bool is_of_profile(size_t field)
{
    return field <= FIRST_COUNTED + 1 || field == SAMPLE_FIELDS - 1;
}

void sample_pack(struct target *target, int64_t fields[SAMPLE_FIELDS])
{
    const struct snapshot *snapshot = &target->snapshot;
    const struct stats *stats = &snapshot->stats;
    const struct memory_limit *limit = &trends_of(target)->limit;
    const int64_t packed[] = {
        snapshot->rss_bytes,
        snapshot->vsz_bytes,
        limit->limit_bytes ? (int64_t)limit->limit_bytes : UNKNOWN,
        limit->limit_bytes ? (int64_t)limit->headroom_bytes : UNKNOWN,
        limit->cgroup,
        snapshot->counted,
        snapshot->tracing,
        snapshot->depth,
        stats->sampling.bytes,
        snapshot->agent_bytes,
        to_thousandths(snapshot->pause_ms),
        stats->live_bytes,
        stats->live_blocks,
        stats->peak_bytes,
        stats->total_bytes,
        stats->allocs,
        stats->frees,
        stats->mmap_bytes,
        stats->dropped,
        stats->estimated,
        stats->resets,
    };
    _Static_assert(COUNT_OF(packed) == SAMPLE_FIELDS, "one for each of SAMPLE_COLUMNS");
    for (size_t i = 0; i < SAMPLE_FIELDS; i++)
        fields[i] = i < FIRST_COUNTED || snapshot->counted || (snapshot->profiled && is_of_profile(i))
                        ? packed[i]
                        : UNKNOWN;
}

void sample_unpack(struct target *target, const int64_t fields[SAMPLE_FIELDS])
{
    struct snapshot *snapshot = &target->snapshot;
    struct stats *stats = &snapshot->stats;
    struct memory_limit *limit = &trends_of(target)->limit;
    const int64_t *next = fields;
    snapshot->rss_bytes = *next++;
    snapshot->vsz_bytes = *next++;
    limit->limit_bytes = (uint64_t)MAX(0, next[0]);
    limit->headroom_bytes = (uint64_t)MAX(0, next[1]);
    next += 2;
    limit->cgroup = *next++ == 1;
    snapshot->counted = *next++ == 1;
    snapshot->tracing = *next++ == 1 && snapshot->counted;
    snapshot->profiled = !snapshot->counted && *next != UNKNOWN;
    if (!snapshot_has_sites(snapshot))
        return;
    snapshot->depth = (unsigned)*next++;
    stats->sampling.bytes = *next++;
    stats->resets = (uint32_t)fields[SAMPLE_FIELDS - 1];
    if (!snapshot->counted)
        return;
    snapshot->agent_bytes = *next++;
    snapshot->pause_ms = from_thousandths(*next++);
    stats->live_bytes = *next++;
    stats->live_blocks = *next++;
    stats->peak_bytes = *next++;
    stats->total_bytes = *next++;
    stats->allocs = *next++;
    stats->frees = *next++;
    stats->mmap_bytes = *next++;
    stats->dropped = *next++;
    stats->estimated = *next == 1;
}

// The fields that change most come first, so that the mask of a busy site is often one byte.
struct row site_pack(const struct site_stats *site, const struct trends *trends, int64_t cut_stack)
{
    return (struct row){site->id,
                        {site->allocs, site->total_bytes, site->frees, site->temporary,
                         to_thousandths(site->mean_life_ms), to_thousandths(site->growth_bytes_per_s),
                         site->live_bytes, site->live_blocks, to_thousandths(site->max_life_ms),
                         trends_surviving(trends, site->id),
                         (site->mapping ? SITE_MAPPING : 0) | (site->managed ? SITE_MANAGED : 0) |
                             (site->estimated ? SITE_ESTIMATED : 0) | SITE_HAS_PEAKS |
                             (site->superseded ? SITE_SUPERSEDED : 0),
                         site->peak_bytes, site->at_peak_bytes, site->lineage, site->row, cut_stack}};
}

struct site_stats site_unpack(const struct row *row, struct trends *trends, const struct map *stacks)
{
    const int64_t *fields = row->fields;
    bool has_peaks = fields[10] & SITE_HAS_PEAKS;
    trends_add_surviving(trends, (uint32_t)row->key, fields[9]);
    return (struct site_stats){.id = (uint32_t)row->key,
                               .allocs = fields[0],
                               .total_bytes = fields[1],
                               .frees = fields[2],
                               .temporary = fields[3],
                               .mean_life_ms = from_thousandths(fields[4]),
                               .growth_bytes_per_s = from_thousandths(fields[5]),
                               .live_bytes = fields[6],
                               .live_blocks = fields[7],
                               .max_life_ms = from_thousandths(fields[8]),
                               .peak_bytes = has_peaks ? fields[11] : UNKNOWN,
                               .at_peak_bytes = has_peaks ? fields[12] : UNKNOWN,
                               .lineage = (uint32_t)fields[13],
                               .row = (uint32_t)fields[14],
                               .cut = fields[15] ? map_get(stacks, (uint64_t)fields[15]) : NULL,
                               .superseded = fields[10] & SITE_SUPERSEDED,
                               .mapping = fields[10] & SITE_MAPPING,
                               .managed = fields[10] & SITE_MANAGED,
                               .estimated = fields[10] & SITE_ESTIMATED};
}

struct row type_pack(uint32_t key, const struct type_stats *type)
{
    return (struct row){key,
                        {type->total_count, type->total_bytes, to_thousandths(type->avg_age_gcs),
                         type->live_count, type->live_bytes, type->backtraces}};
}

void type_unpack(const struct row *row, struct type_stats *type)
{
    type->total_count = row->fields[0];
    type->total_bytes = row->fields[1];
    type->avg_age_gcs = from_thousandths(row->fields[2]);
    type->live_count = row->fields[3];
    type->live_bytes = row->fields[4];
    type->backtraces = row->fields[5];
}

struct row backtrace_pack(uint32_t key, const struct backtrace_stats *backtrace)
{
    return (struct row){key,
                        {backtrace->total_count, backtrace->total_bytes,
                         to_thousandths(backtrace->avg_age_gcs), backtrace->live_count, backtrace->live_bytes,
                         backtrace->knows_live}};
}

void backtrace_unpack(const struct row *row, struct backtrace_stats *backtrace)
{
    backtrace->total_count = row->fields[0];
    backtrace->total_bytes = row->fields[1];
    backtrace->avg_age_gcs = from_thousandths(row->fields[2]);
    backtrace->live_count = row->fields[3];
    backtrace->live_bytes = row->fields[4];
    backtrace->knows_live = row->fields[5] == 1;
}
