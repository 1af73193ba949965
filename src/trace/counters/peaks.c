#include "trace/counters/peaks.h"

#define SITES_A_READ 8192U
#define READ_TRIES 3

static uint64_t peak_offset(const struct region_file *region, uint32_t site)
{
    return region->layout.peaks + site * sizeof(struct site_peak);
}

// The target may have written anything, and sums of these must not overflow.
static int64_t bounded(int64_t bytes)
{
    return MAX(-STAMPED_BYTES_MAX, MIN(bytes, STAMPED_BYTES_MAX));
}

void peaks_deinit(struct peaks *peaks)
{
    vec_deinit(&peaks->accounts);
    peaks_end_reading(peaks);
}

void peaks_end_reading(struct peaks *peaks)
{
    vec_deinit(&peaks->readings);
}

void peaks_take_site(struct peaks *peaks, uint32_t id, const struct site *record)
{
    if (id == peaks->accounts.count)
        vec_push(&peaks->accounts, (struct peak_account){0});
    vec_push(&peaks->readings, (struct peak_reading){.owner = site_peak_owner(record, id)});
}

// Fills `at_peak` for each site. False if a new peak came meanwhile, so that they are not of one moment.
static bool read_sites(struct peaks *peaks, const struct region_file *region, int64_t *at_peak)
{
    uint32_t count = (uint32_t)peaks->accounts.count;
    uint64_t highest = region->head->peak.highest;
    scoped_free struct site_peak *records = xreallocarray(NULL, SITES_A_READ, sizeof *records);
    for (uint32_t id = 0; id < count; id++) {
        if (id % SITES_A_READ == 0)
            region_read(region, peak_offset(region, id), records,
                        MIN(SITES_A_READ, count - id) * sizeof *records);
        const struct site_peak *record = &records[id % SITES_A_READ];
        struct peak_account *account = &peaks->accounts.items[id];
        peaks->readings.items[id].live_bytes = bounded(record->live_bytes);
        account->peak_bytes = MAX(account->peak_bytes, bounded(record->peak_bytes));
        at_peak[id] = bounded(site_bytes_at_peak(record, highest));
    }
    return region->head->peak.highest == highest;
}

// A site is below zero if one thread has published the frees of blocks that another still has pending.
static void offer_peak(struct peaks *peaks, const struct site_table *site_table, const int64_t *at_peak)
{
    int64_t heap_bytes = 0;
    for (uint32_t id = 0; id < peaks->accounts.count; id++) {
        const struct known_site *site = site_table_site(site_table, id);
        if (site && site->kind != SITE_MMAP)
            heap_bytes += MAX(at_peak[id], 0);
    }
    if (heap_bytes <= peaks->heap_bytes)
        return;
    peaks->heap_bytes = heap_bytes;
    for (uint32_t id = 0; id < peaks->accounts.count; id++)
        peaks->accounts.items[id].at_peak_bytes = MAX(at_peak[id], 0);
}

// A heap that sets a new peak during every try is at its peak now, which peaks_fill() sees.
void peaks_read(struct peaks *peaks, const struct region_file *region, const struct site_table *site_table)
{
    scoped_free int64_t *at_peak = xcalloc(peaks->accounts.count, sizeof *at_peak);
    for (int tries = 0; tries < READ_TRIES; tries++) {
        if (read_sites(peaks, region, at_peak)) {
            offer_peak(peaks, site_table, at_peak);
            return;
        }
    }
}

// A thread empties such a tally before it changes the site again, so `live_bytes` is what its high started
// from.
void peaks_take_tally(struct peaks *peaks, const struct tally *tally)
{
    size_t count = peaks->accounts.count;
    if (!tally->open_site || tally->open_site >= count || tally->pending_high <= 0)
        return;
    uint32_t owner = peaks->readings.items[tally->open_site].owner;
    if (owner >= count)
        return;
    struct peak_account *account = &peaks->accounts.items[owner];
    account->peak_bytes =
        MAX(account->peak_bytes, peaks->readings.items[owner].live_bytes + tally->pending_high);
}

// The reading is exact and may be higher than anything published, as when the process was killed in a climb.
static void take_reading(struct peaks *peaks, const struct stats *stats)
{
    bool is_peak = stats->live_bytes > peaks->heap_bytes;
    if (is_peak) {
        peaks->heap_bytes = stats->live_bytes;
        vec_each (account, &peaks->accounts)
            account->at_peak_bytes = 0;
    }
    vec_each (site, &stats->sites) {
        struct peak_account *account = &peaks->accounts.items[site->id];
        account->peak_bytes = MAX(account->peak_bytes, site->live_bytes);
        if (is_peak)
            account->at_peak_bytes = bounded(site->live_bytes);
    }
}

void peaks_fill(struct peaks *peaks, const struct site_table *site_table, struct stats *stats)
{
    take_reading(peaks, stats);
    scoped_free struct peak_account *rows = xcalloc(peaks->accounts.count, sizeof *rows);
    for (uint32_t id = 0; id < peaks->accounts.count; id++) {
        const struct known_site *site = site_table_site(site_table, id);
        if (!site)
            continue;
        struct peak_account *row = &rows[site->base];
        row->peak_bytes = MAX(row->peak_bytes, peaks->accounts.items[id].peak_bytes);
        row->at_peak_bytes += peaks->accounts.items[id].at_peak_bytes;
    }
    vec_each (site, &stats->sites) {
        site->at_peak_bytes = rows[site->id].at_peak_bytes;
        site->peak_bytes = MAX(MIN(rows[site->id].peak_bytes, site->total_bytes), site->at_peak_bytes);
    }
    stats->peak_bytes = peaks->heap_bytes;
}

void peaks_reset(struct peaks *peaks, const struct region_file *region)
{
    region->head->peak = (struct region_peak){0};
    region_clear(region, region->layout.peaks, region->layout.site_count * sizeof(struct site_peak));
    peaks->accounts.count = 0;
    peaks->heap_bytes = 0;
}

void peaks_adjust(const struct region_file *region, uint32_t site, int64_t bytes)
{
    volatile struct region_peak *heap = &region->head->peak;
    struct site_peak record;
    region_read(region, peak_offset(region, site), &record, sizeof record);
    record.at_peak = stamped(site_bytes_at_peak(&record, heap->highest), stamped_serial(heap->highest));
    record.live_bytes = bounded(record.live_bytes) + bounded(bytes);
    region_write(region, peak_offset(region, site), &record, sizeof record);
    heap->live_bytes = bounded(heap->live_bytes) + bounded(bytes);
}
