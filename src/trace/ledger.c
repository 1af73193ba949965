#include "trace/ledger.h"

#include "base/clock.h"
#include "trace/config.h"
#include "trace/image.h"
#include "trace/ledger_state.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define LANE_PATIENCE_MS 100
#define GROWTH_WINDOW_MS 5000
#define GROWTH_LEAST_MS 200
#define SITES_A_READ 2048U

static uint64_t lane_offset(const struct region_file *region, uint32_t lane)
{
    return region->layout.lanes + lane * sizeof(struct lane);
}

static uint32_t lane_changes(const struct region_file *region, uint32_t lane)
{
    uint32_t changes = 0;
    region_read(region, lane_offset(region, lane) + offsetof(struct lane, changes), &changes, sizeof changes);
    return changes;
}

// A number that is the same only if the agent has counted nothing meanwhile; 0 while it is at it.
static uint64_t activity(const struct region_file *region)
{
    struct region_usage usage = region_usage(region);
    uint64_t sum = 1ULL + usage.laneless_changes;
    if (usage.laneless_adding[0] || usage.laneless_adding[1])
        return 0;
    for (uint32_t lane = 0; lane < usage.lanes; lane++) {
        uint32_t changes = lane_changes(region, lane);
        if (changes % 2)
            return 0;
        sum += changes;
    }
    return sum;
}

// Sends the agent to the other bank, and gives the old one.
static unsigned switch_banks(struct ledger *ledger)
{
    unsigned old = CUT_BANK(ledger->cut);
    ledger->cut ^= 1;
    __atomic_store_n(&ledger->trace->region.head->control.cut, ledger->cut, __ATOMIC_SEQ_CST);
    return old;
}

// Waits for threads that are still adding to the old bank.
static void await_lanes(const struct ledger *ledger)
{
    const struct region_file *region = &ledger->trace->region;
    if (memory_is_gone(&ledger->trace->access.memory))
        return;
    clock_sleep_us(1); // far longer than another core holds back a store
    uint64_t deadline_ms = clock_now_ms() + LANE_PATIENCE_MS;
    while (region->head->usage.laneless_adding[!CUT_BANK(ledger->cut)] && clock_now_ms() < deadline_ms)
        clock_sleep_us(20);
    for (uint32_t lane = 0, count = region_usage(region).lanes; lane < count; lane++) {
        uint32_t changes = lane_changes(region, lane);
        while (changes % 2 && lane_changes(region, lane) == changes && clock_now_ms() < deadline_ms)
            clock_sleep_us(20);
    }
}

static void read_sites(struct ledger *ledger, unsigned bank)
{
    const struct region_file *region = &ledger->trace->region;
    uint32_t count = region_usage(region).sites;
    scoped_free struct site *records = xreallocarray(NULL, SITES_A_READ, sizeof *records);
    while (ledger->accounts.count < count)
        vec_push(&ledger->accounts, (struct account){0});
    count = (uint32_t)ledger->accounts.count;
    for (uint32_t id = 0; id < count; id++) {
        if (id % SITES_A_READ == 0)
            region_read(region, region->layout.sites + id * sizeof *records, records,
                        MIN(SITES_A_READ, count - id) * sizeof *records);
        catalog_take_site(&ledger->catalog, id, &records[id % SITES_A_READ]);
        ledger->accounts.items[id].banks[bank] = records[id % SITES_A_READ].banks[bank];
    }
}

static void read_bank(struct ledger *ledger, unsigned bank)
{
    const struct region_file *region = &ledger->trace->region;
    read_sites(ledger, bank);
    struct tally tallies[LANE_TALLIES];
    for (uint32_t lane = 0, count = region_usage(region).lanes; lane < count; lane++) {
        region_read(region,
                    lane_offset(region, lane) + offsetof(struct lane, tallies) + bank * sizeof tallies,
                    tallies, sizeof tallies);
        for (const struct tally *tally = tallies; tally < tallies + LANE_TALLIES; tally++)
            if (tally->site && tally->site < ledger->accounts.count)
                counters_add(&ledger->accounts.items[tally->site].banks[bank], &tally->counters);
    }
}

// Only for a bank that the agent has left.
static void clear_bank(struct ledger *ledger, unsigned bank)
{
    const struct region_file *region = &ledger->trace->region;
    struct region_usage usage = region_usage(region);
    static const struct counters zeros;
    read_sites(ledger, bank);
    for (uint32_t id = 0; id < ledger->accounts.count; id++) {
        struct counters *counters = &ledger->accounts.items[id].banks[bank];
        if (memcmp(counters, &zeros, sizeof zeros) != 0)
            region_write(region,
                         region->layout.sites + id * sizeof(struct site) + offsetof(struct site, banks) +
                             bank * sizeof zeros,
                         &zeros, sizeof zeros);
        *counters = zeros;
    }
    size_t size = LANE_TALLIES * sizeof(struct tally);
    for (uint32_t lane = 0; lane < usage.lanes; lane++)
        region_clear(region, lane_offset(region, lane) + offsetof(struct lane, tallies) + bank * size, size);
}

struct ledger *ledger_create(struct trace *trace)
{
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    *ledger = (struct ledger){.trace = trace, .catalog.trace = trace, .cut = trace->region.head->control.cut};
    if (trace->picked_up)
        read_bank(ledger, !CUT_BANK(ledger->cut));
    else
        ledger->earlier_ms[0] = ledger->earlier_ms[1] = clock_now_ms();
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    if (!ledger)
        return;
    catalog_deinit(&ledger->catalog);
    vec_deinit(&ledger->accounts);
    free(ledger);
}

// The counters of a site and its sampled parts, with blocks in units of 2^-WEIGHT_SHIFT.
struct sum {
    struct counters counters;
    double life_ticks;
    uint32_t longest;
    bool estimated;
};

static void add_account(struct sum *sum, const struct account *account, bool sampled, uint32_t longest)
{
    struct counters both = account->banks[0];
    counters_add(&both, &account->banks[1]);
    unsigned shift = sampled ? 0 : WEIGHT_SHIFT;
    both.allocs <<= shift;
    both.frees <<= shift;
    both.temporary <<= shift;
    counters_add(&sum->counters, &both);
    sum->life_ticks += (double)both.life_ticks * (1 << shift);
    sum->longest = MAX(sum->longest, longest);
    sum->estimated |= sampled && both.allocs;
}

static int64_t whole(uint64_t blocks)
{
    return (int64_t)(blocks + (1 << WEIGHT_SHIFT) / 2) >> WEIGHT_SHIFT;
}

static struct site_figures figures_of(uint32_t id, struct known_site *site, const struct sum *sum)
{
    const struct counters *counters = &sum->counters;
    return (struct site_figures){
        .id = id,
        .mapping = site->kind == SITE_MMAP,
        .estimated = sum->estimated,
        .live_bytes = (int64_t)(counters->alloc_bytes - counters->freed_bytes),
        .live_blocks = whole(counters->allocs - counters->frees),
        .total_bytes = (int64_t)counters->alloc_bytes,
        .allocs = whole(counters->allocs),
        .frees = whole(counters->frees),
        .temporary = whole(counters->temporary),
        .mean_life_ms = counters->frees ? sum->life_ticks / (double)counters->frees * MS_PER_TICK : NAN,
        .max_life_ms = counters->frees ? sum->longest * MS_PER_TICK : NAN,
        .stack = &site->stack,
    };
}

static void list_sites(struct ledger *ledger, struct figures *figures)
{
    const struct region_file *region = &ledger->trace->region;
    size_t count = ledger->accounts.count;
    scoped_free struct sum *sums = xcalloc(count, sizeof *sums);
    scoped_free uint32_t *longest = xcalloc(count, sizeof *longest);
    region_read(region, region->layout.longest, longest, count * sizeof *longest);
    for (uint32_t id = 0; id < count; id++) {
        const struct known_site *site = catalog_site(&ledger->catalog, id);
        bool sampled = site && site->kind == SITE_SAMPLED;
        if (site)
            add_account(&sums[site->base], &ledger->accounts.items[id], sampled, longest[id]);
    }
    figures->sites.count = 0;
    for (uint32_t id = 0; id < count; id++)
        if (sums[id].counters.allocs)
            vec_push(&figures->sites, figures_of(id, catalog_site(&ledger->catalog, id), &sums[id]));
}

static void measure_growth(struct ledger *ledger, struct figures *figures)
{
    uint64_t now = clock_now_ms(), since = ledger->earlier_ms[0];
    bool first = !since, advance = now - ledger->earlier_ms[1] >= GROWTH_WINDOW_MS;
    vec_each (site, &figures->sites) {
        int64_t *earlier = ledger->accounts.items[site->id].earlier_bytes;
        site->growth_bytes_per_s =
            first || now - since < GROWTH_LEAST_MS
                ? NAN
                : ((double)site->live_bytes - (double)earlier[0]) * 1000 / (double)(now - since);
        if (advance) {
            earlier[0] = first ? site->live_bytes : earlier[1];
            earlier[1] = site->live_bytes;
        }
    }
    if (advance) {
        ledger->earlier_ms[0] = first ? now : ledger->earlier_ms[1];
        ledger->earlier_ms[1] = now;
    }
}

void ledger_read(struct ledger *ledger, struct figures *figures)
{
    volatile const struct region *head = ledger->trace->region.head;
    if (!ledger->ended_ticks && memory_is_gone(&ledger->trace->access.memory))
        ledger->ended_ticks = config_ticks(ledger->trace->clock_base_ns) + 1UL;
    uint64_t now = activity(&ledger->trace->region);
    if (!now || now != ledger->activity) {
        unsigned bank = switch_banks(ledger);
        await_lanes(ledger);
        read_bank(ledger, bank);
        list_sites(ledger, figures);
        sweep_if_due(&ledger->sweeps, &ledger->trace->region);
    }
    ledger->activity = now;
    catalog_update_modules(&ledger->catalog); // after the sites, so that it covers their frames
    measure_growth(ledger, figures);
    figures->shortages = head->usage.shortages & (SHORTAGE_THINNED | SHORTAGE_STACKS | SHORTAGE_PAGES);
    figures->estimated = ledger_sampling(ledger) || figures->shortages & SHORTAGE_THINNED;
    figures_add_up(figures);
    int64_t reported = head->peak.peak_bytes;
    figures->peak_bytes = ledger->peak_bytes = MAX(ledger->peak_bytes, MAX(reported, figures->live_bytes));
    figures->dropped = (int64_t)head->usage.dropped + head->usage.uncounted_children;
    figures->resets = ledger->resets;
}

void ledger_reset(struct ledger *ledger)
{
    const struct region_file *region = &ledger->trace->region;
    // The idle bank is emptied, and the agent enters it with a floor above every birth so far. The margin
    // covers a clock that moves on before the agent sees the new cut; if it moved further, we go again.
    for (bool in_time = false; !in_time;) {
        clear_bank(ledger, !CUT_BANK(ledger->cut));
        uint32_t floor = MAX(CUT_FLOOR(ledger->cut), config_ticks(ledger->trace->clock_base_ns) + 1) + 1;
        ledger->cut = (uint64_t)floor << 32 | CUT_BANK(ledger->cut);
        region->head->usage.dropped = 0;
        bool still_thinned = ledger_sampling(ledger) != region->head->control.chosen_sample_bytes;
        region->head->usage.shortages &= SHORTAGE_PAGES | (still_thinned ? SHORTAGE_THINNED : 0);
        switch_banks(ledger);
        in_time = config_ticks(ledger->trace->clock_base_ns) < floor;
        await_lanes(ledger);
    }
    region->head->peak.live_bytes = region->head->peak.peak_bytes = ledger->peak_bytes = 0;
    region_clear(region, region->layout.longest, region->layout.site_count * sizeof(uint32_t));
    clear_bank(ledger, !CUT_BANK(ledger->cut));
    vec_each (account, &ledger->accounts)
        *account = (struct account){0};
    ledger->earlier_ms[0] = ledger->earlier_ms[1] = clock_now_ms();
    ledger->resets++;
    ledger->activity = 0;
}

unsigned ledger_depth(const struct ledger *ledger)
{
    return ledger->trace->region.head->control.depth;
}

void ledger_set_depth(struct ledger *ledger, unsigned depth)
{
    ledger->trace->region.head->control.depth = depth;
}

uint64_t ledger_sampling(const struct ledger *ledger)
{
    return ledger->trace->region.head->control.sample_bytes;
}

void ledger_set_sampling(struct ledger *ledger, uint64_t sample_bytes)
{
    volatile struct region_control *control = &ledger->trace->region.head->control;
    if (!sample_bytes)
        control->filtered = 0;
    control->sample_bytes = control->chosen_sample_bytes = sample_bytes;
    ledger->trace->region.head->usage.thin_bytes =
        0; // if memory is still short, the agent thins itself again
}

// The private part is small enough to ask pagemap about.
static uint64_t span_resident_bytes(const struct trace *trace)
{
    uint64_t count = trace->span_layout.size / PAGE_BYTES, bytes = 0;
    if (memory_is_gone(&trace->access.memory))
        return 0;
    scoped_close int fd = process_open_file(trace->access.process, "pagemap", O_RDONLY);
    scoped_free uint64_t *entries = xmalloc(count * sizeof *entries);
    ssize_t got =
        pread(fd, entries, count * sizeof *entries, (off_t)(trace->span / PAGE_BYTES * sizeof *entries));
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *entries; i++)
        bytes += (entries[i] >> 63) * PAGE_BYTES;
    return bytes;
}

uint64_t ledger_agent_bytes(const struct ledger *ledger)
{
    return region_resident_bytes(&ledger->trace->region) + span_resident_bytes(ledger->trace);
}

struct stack *ledger_stack(const struct ledger *ledger, uint32_t site)
{
    struct known_site *known = catalog_site(&ledger->catalog, site);
    return known ? &known->stack : NULL;
}
