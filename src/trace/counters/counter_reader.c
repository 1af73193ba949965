#include "trace/counters/counter_reader.h"

#include "agent/counting/poisson.h"
#include "base/clock.h"
#include "base/page.h"
#include "trace/config.h"
#include "trace/counters/counter_reader_state.h"
#include "trace/counters/module_records.h"
#include "trace/image.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define THREAD_BUFFER_TIMEOUT_MS 100
#define SITES_A_READ 2048U

static uint64_t thread_buffer_offset(const struct region_file *region, uint32_t buffer)
{
    return region->layout.thread_buffers + buffer * sizeof(struct thread_buffer);
}

static uint32_t thread_buffer_changes(const struct region_file *region, uint32_t buffer)
{
    uint32_t changes = 0;
    region_read(region, thread_buffer_offset(region, buffer) + offsetof(struct thread_buffer, changes),
                &changes, sizeof changes);
    return changes;
}

// A number that changes whenever the agent counts; 0 while a thread is in the middle of counting.
static uint64_t activity(const struct region_file *region)
{
    struct region_usage usage = region_usage(region);
    uint64_t sum = 1ULL + usage.unbuffered_changes;
    if (usage.unbuffered_adding[0] || usage.unbuffered_adding[1])
        return 0;
    for (uint32_t buffer = 0; buffer < usage.thread_buffers; buffer++) {
        uint32_t changes = thread_buffer_changes(region, buffer);
        if (changes % 2)
            return 0;
        sum += changes;
    }
    return sum;
}

static int64_t older_frees(const struct region_file *region)
{
    struct region_usage usage = region_usage(region);
    uint64_t sum = usage.older_frees;
    for (uint32_t buffer = 0; buffer < usage.thread_buffers; buffer++) {
        uint64_t frees = 0;
        region_read(region,
                    thread_buffer_offset(region, buffer) + offsetof(struct thread_buffer, older_frees),
                    &frees, sizeof frees);
        sum += frees;
    }
    return (int64_t)(sum & INT64_MAX);
}

// Sends the agent to the other bank, and gives the old one.
static unsigned switch_banks(struct counter_reader *reader)
{
    unsigned old = CUT_BANK(reader->cut);
    reader->cut ^= 1;
    __atomic_store_n(&reader->trace->region.head->control.cut, reader->cut, __ATOMIC_SEQ_CST);
    return old;
}

// Waits for threads that are still adding to the old bank.
static void await_thread_buffers(const struct counter_reader *reader)
{
    const struct region_file *region = &reader->trace->region;
    if (memory_is_gone(&reader->trace->access.memory))
        return;
    clock_sleep_us(1); // far longer than another core holds back a store
    uint64_t deadline_ms = clock_now_ms() + THREAD_BUFFER_TIMEOUT_MS;
    while (region->head->usage.unbuffered_adding[!CUT_BANK(reader->cut)] && clock_now_ms() < deadline_ms)
        clock_sleep_us(20);
    for (uint32_t buffer = 0, count = region_usage(region).thread_buffers; buffer < count; buffer++) {
        uint32_t changes = thread_buffer_changes(region, buffer);
        while (changes % 2 && thread_buffer_changes(region, buffer) == changes &&
               clock_now_ms() < deadline_ms)
            clock_sleep_us(20);
    }
}

static void read_sites(struct counter_reader *reader, unsigned bank)
{
    const struct region_file *region = &reader->trace->region;
    uint32_t count = region_usage(region).sites;
    scoped_free struct site *records = xreallocarray(NULL, SITES_A_READ, sizeof *records);
    while (reader->accounts.count < count)
        vec_push(&reader->accounts, (struct account){0});
    count = (uint32_t)reader->accounts.count;
    for (uint32_t id = 0; id < count; id++) {
        if (id % SITES_A_READ == 0)
            region_read(region, region->layout.sites + id * sizeof *records, records,
                        MIN(SITES_A_READ, count - id) * sizeof *records);
        site_table_take_site(&reader->site_table, id, &records[id % SITES_A_READ]);
        peaks_take_site(&reader->peaks, id, &records[id % SITES_A_READ]);
        reader->accounts.items[id].banks[bank] = records[id % SITES_A_READ].banks[bank];
    }
}

static void read_bank(struct counter_reader *reader, unsigned bank)
{
    const struct region_file *region = &reader->trace->region;
    read_sites(reader, bank);
    peaks_read(&reader->peaks, region, &reader->site_table);
    struct tally tallies[THREAD_BUFFER_TALLIES];
    for (uint32_t buffer = 0, count = region_usage(region).thread_buffers; buffer < count; buffer++) {
        region_read(region,
                    thread_buffer_offset(region, buffer) + offsetof(struct thread_buffer, tallies) +
                        bank * sizeof tallies,
                    tallies, sizeof tallies);
        for (const struct tally *tally = tallies; tally < tallies + THREAD_BUFFER_TALLIES; tally++) {
            peaks_take_tally(&reader->peaks, tally);
            if (tally->site && tally->site < reader->accounts.count)
                counters_add(&reader->accounts.items[tally->site].banks[bank], &tally->counters);
        }
    }
}

// Only for a bank that the agent has left.
static void clear_bank(struct counter_reader *reader, unsigned bank)
{
    const struct region_file *region = &reader->trace->region;
    struct region_usage usage = region_usage(region);
    static const struct counters zeros;
    read_sites(reader, bank);
    for (uint32_t id = 0; id < reader->accounts.count; id++) {
        struct counters *counters = &reader->accounts.items[id].banks[bank];
        if (memcmp(counters, &zeros, sizeof zeros) != 0)
            region_write(region,
                         region->layout.sites + id * sizeof(struct site) + offsetof(struct site, banks) +
                             bank * sizeof zeros,
                         &zeros, sizeof zeros);
        *counters = zeros;
    }
    size_t size = THREAD_BUFFER_TALLIES * sizeof(struct tally);
    for (uint32_t buffer = 0; buffer < usage.thread_buffers; buffer++)
        region_clear(region,
                     thread_buffer_offset(region, buffer) + offsetof(struct thread_buffer, tallies) +
                         bank * size,
                     size);
}

struct counter_reader *counter_reader_create(struct trace *trace)
{
    struct counter_reader *reader = xcalloc(1, sizeof *reader);
    *reader = (struct counter_reader){.trace = trace,
                                      .site_table.trace = trace,
                                      .rows.depth = trace->region.head->control.depth,
                                      .cut = trace->region.head->control.cut};
    if (reader->cut & CUT_RESETTING) // an earlier inspector died in the middle of it
        counter_reader_reset(reader);
    else if (trace->picked_up)
        read_bank(reader, !CUT_BANK(reader->cut));
    else
        reader->growth.earlier_ms[0] = reader->growth.earlier_ms[1] = clock_now_ms();
    return reader;
}

void counter_reader_destroy(struct counter_reader *reader)
{
    if (!reader)
        return;
    site_rows_deinit(&reader->rows);
    site_table_deinit(&reader->site_table);
    vec_deinit(&reader->accounts);
    peaks_deinit(&reader->peaks);
    free(reader);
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

static struct site_stats stats_of(uint32_t id, struct known_site *site, const struct sum *sum)
{
    const struct counters *counters = &sum->counters;
    return (struct site_stats){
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

static void note_interval(struct counter_reader *reader, uint64_t interval)
{
    reader->longest_interval = MAX(reader->longest_interval, MIN(interval, SAMPLE_BYTES_MAX));
}

static void list_sites(struct counter_reader *reader, struct stats *stats)
{
    const struct region_file *region = &reader->trace->region;
    size_t count = reader->accounts.count;
    scoped_free struct sum *sums = xcalloc(count, sizeof *sums);
    scoped_free uint32_t *longest = xcalloc(count, sizeof *longest);
    region_read(region, region->layout.longest, longest, count * sizeof *longest);
    for (uint32_t id = 0; id < count; id++) {
        const struct known_site *site = site_table_site(&reader->site_table, id);
        bool sampled = site && site->kind == SITE_SAMPLED;
        const struct counters *banks = reader->accounts.items[id].banks;
        if (sampled && (banks[0].allocs || banks[1].allocs))
            note_interval(reader, site->sample_bytes);
        if (site)
            add_account(&sums[site->base], &reader->accounts.items[id], sampled, longest[id]);
    }
    stats->sites.count = 0;
    for (uint32_t id = 0; id < count; id++)
        if (sums[id].counters.allocs)
            vec_push(&stats->sites, stats_of(id, site_table_site(&reader->site_table, id), &sums[id]));
}

static void measure_growth(struct counter_reader *reader, struct stats *stats)
{
    uint64_t now = clock_now_ms();
    vec_each (site, &stats->sites)
        site->growth_bytes_per_s = growth_measure(
            &reader->growth, now, reader->accounts.items[site->id].earlier_bytes, site->live_bytes);
    growth_advance(&reader->growth, now);
}

static void follow_sampling(struct counter_reader *reader, struct sampling_stats *sampling)
{
    auto_sampling_steer(&reader->auto_sampling, reader->trace->region.head, sampling);
    note_interval(reader, (uint64_t)sampling->bytes);
    sampling->longest_bytes = (int64_t)reader->longest_interval;
}

void counter_reader_read(struct counter_reader *reader, struct stats *stats)
{
    volatile const struct region *head = reader->trace->region.head;
    if (!reader->ended_ticks && memory_is_gone(&reader->trace->access.memory))
        reader->ended_ticks = config_ticks(reader->trace->clock_base_ns) + 1UL;
    stats_unmerge(stats);
    stats_drop_managed(stats);
    uint64_t now = activity(&reader->trace->region);
    if (!now || now != reader->activity) {
        unsigned bank = switch_banks(reader);
        await_thread_buffers(reader);
        read_bank(reader, bank);
        list_sites(reader, stats);
        stats->older_frees = older_frees(&reader->trace->region);
        sweep_if_due(&reader->sweeps, &reader->trace->region);
    }
    reader->activity = now;
    module_records_update(&reader->site_table); // after the sites, so that it covers their frames
    measure_growth(reader, stats);
    stats->shortages = head->usage.shortages & SHORTAGE_ALL;
    if (reader->trace->unhooked.count)
        stats->shortages |= SHORTAGE_NO_HOOKS;
    if (reader->trace->hides_operators)
        stats->shortages |= SHORTAGE_HIDDEN_NEW;
    if (reader->trace->modules->loaded.count >= REGION_MODULES_MAX) // already at the attach
        stats->shortages |= SHORTAGE_MODULES;
    follow_sampling(reader, &stats->sampling);
    stats->estimated = stats->sampling.longest_bytes || stats->shortages & SHORTAGE_THINNED;
    stats_add_up(stats);
    peaks_fill(&reader->peaks, &reader->site_table, stats);
    stats->dropped = (int64_t)head->usage.dropped + head->usage.uncounted_children;
    stats->resets = reader->resets;
    site_rows_update(&reader->rows, &reader->site_table);
    site_rows_describe(&reader->rows, &stats->sites);
    stats_merge(stats);
}

// The agent keeps no peak from here until the next cut, with which it drops what it has pending.
static void clear_peaks(struct counter_reader *reader)
{
    reader->cut |= CUT_RESETTING;
    switch_banks(reader);
    await_thread_buffers(reader);
    peaks_reset(&reader->peaks, &reader->trace->region);
}

void counter_reader_reset(struct counter_reader *reader)
{
    const struct region_file *region = &reader->trace->region;
    // The idle bank is emptied, and the agent enters it with a floor above every birth so far. The margin
    // covers a clock that moves on before the agent sees the new cut; if it moved further, we go again.
    for (bool in_time = false; !in_time;) {
        clear_peaks(reader);
        clear_bank(reader, !CUT_BANK(reader->cut));
        uint32_t floor = MAX(CUT_FLOOR(reader->cut), config_ticks(reader->trace->clock_base_ns) + 1) + 1;
        reader->cut = (uint64_t)floor << 32 | CUT_BANK(reader->cut);
        region->head->usage.dropped = 0;
        bool still_thinned =
            region->head->control.thinned_sample_bytes > region->head->control.chosen_sample_bytes;
        region->head->usage.shortages &=
            SHORTAGE_PAGES | SHORTAGE_MODULES | SHORTAGE_MODULE_ROOM | (still_thinned ? SHORTAGE_THINNED : 0);
        switch_banks(reader);
        in_time = config_ticks(reader->trace->clock_base_ns) < floor;
        await_thread_buffers(reader);
    }
    region_clear(region, region->layout.longest, region->layout.site_count * sizeof(uint32_t));
    clear_bank(reader, !CUT_BANK(reader->cut));
    vec_each (account, &reader->accounts)
        *account = (struct account){0};
    reader->growth.earlier_ms[0] = reader->growth.earlier_ms[1] = clock_now_ms();
    reader->resets++;
    reader->longest_interval = 0;
    reader->activity = 0;
}

unsigned counter_reader_depth(const struct counter_reader *reader)
{
    return reader->trace->region.head->control.depth;
}

void counter_reader_set_depth(struct counter_reader *reader, unsigned depth)
{
    reader->trace->region.head->control.depth = depth;
    site_rows_set_depth(&reader->rows, depth);
}

void counter_reader_set_sampling(struct counter_reader *reader, struct sampling sampling)
{
    volatile struct region_control *control = &reader->trace->region.head->control;
    if (sampling.automatic && control->automatic)
        return;
    if (!sampling.bytes && !sampling.automatic)
        control->filtered = 0;
    control->automatic = sampling.automatic;
    control->thinned_sample_bytes = 0;
    control->sample_bytes = control->chosen_sample_bytes = sampling.bytes;
    reader->auto_sampling = (struct auto_sampling){0};
    reader->trace->region.head->usage.thin_bytes =
        0; // if memory is still short, the agent thins itself again
}

// The private part is small enough to ask pagemap about.
static uint64_t image_resident_bytes(const struct trace *trace)
{
    uint64_t count = trace->image_layout.size / page_bytes(), bytes = 0;
    if (memory_is_gone(&trace->access.memory))
        return 0;
    scoped_close int fd = process_open_file(trace->access.process, "pagemap", O_RDONLY);
    scoped_free uint64_t *entries = xmalloc(count * sizeof *entries);
    ssize_t got = pread(fd, entries, count * sizeof *entries,
                        (off_t)(trace->image_base / page_bytes() * sizeof *entries));
    for (ssize_t i = 0; i < got / (ssize_t)sizeof *entries; i++)
        bytes += (entries[i] >> 63) * page_bytes();
    return bytes;
}

uint64_t counter_reader_agent_bytes(const struct counter_reader *reader)
{
    return region_resident_bytes(&reader->trace->region) + image_resident_bytes(reader->trace);
}

struct stack *counter_reader_stack(const struct counter_reader *reader, uint32_t site)
{
    struct known_site *known = site_table_site(&reader->site_table, site);
    return known ? site_rows_find(&reader->rows, site).cut ?: &known->stack : NULL;
}
