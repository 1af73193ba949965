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
    __atomic_store_n(&reader->trace->region.head->control.cut, reader->cut, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // before we look at who is adding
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

static void forget_bank(struct bank *bank)
{
    packed_rows_deinit(&bank->sites);
    vec_deinit(&bank->tallies);
}

static void read_sites(struct counter_reader *reader, unsigned bank)
{
    const struct region_file *region = &reader->trace->region;
    uint32_t count = region_usage(region).sites;
    scoped_free struct site *records = xreallocarray(NULL, SITES_A_READ, sizeof *records);
    reader->site_count = count = MAX(count, reader->site_count);
    forget_bank(&reader->banks[bank]);
    for (uint32_t id = 0; id < count; id++) {
        if (id % SITES_A_READ == 0)
            region_read(region, region->layout.sites + id * sizeof *records, records,
                        MIN(SITES_A_READ, count - id) * sizeof *records);
        site_table_take_site(&reader->site_table, id, &records[id % SITES_A_READ]);
        peaks_take_site(&reader->peaks, id, &records[id % SITES_A_READ]);
        packed_rows_add(&reader->banks[bank].sites, &records[id % SITES_A_READ].banks[bank]);
    }
}

static int compare_sites(const void *left, const void *right)
{
    return COMPARE(((const struct site_counters *)left)->site, ((const struct site_counters *)right)->site);
}

// Threads share most of their sites.
static void add_up_tallies(struct bank *bank)
{
    size_t kept = 0;
    vec_sort(&bank->tallies, compare_sites);
    vec_each (tally, &bank->tallies) {
        if (kept && bank->tallies.items[kept - 1].site == tally->site)
            counters_add(&bank->tallies.items[kept - 1].counters, &tally->counters);
        else
            bank->tallies.items[kept++] = *tally;
    }
    bank->tallies.count = kept;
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
            if (tally->site && tally->site < reader->site_count)
                vec_push(&reader->banks[bank].tallies, (struct site_counters){tally->site, tally->counters});
        }
    }
    peaks_end_reading(&reader->peaks);
    add_up_tallies(&reader->banks[bank]);
}

// Only for a bank that the agent has left.
static void clear_bank(struct counter_reader *reader, unsigned bank)
{
    const struct region_file *region = &reader->trace->region;
    struct region_usage usage = region_usage(region);
    static const struct counters zeros;
    read_sites(reader, bank);
    peaks_end_reading(&reader->peaks);
    for (uint32_t id = 0; id < reader->site_count; id++) {
        struct counters counters;
        packed_rows_read(&reader->banks[bank].sites, id, &counters);
        if (memcmp(&counters, &zeros, sizeof zeros) != 0)
            region_write(region,
                         region->layout.sites + id * sizeof(struct site) + offsetof(struct site, banks) +
                             bank * sizeof zeros,
                         &zeros, sizeof zeros);
    }
    forget_bank(&reader->banks[bank]);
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
    *reader = (struct counter_reader){
        .trace = trace,
        .site_table.trace = trace,
        .banks = {{.sites = PACKED_ROWS_OF(struct counters)}, {.sites = PACKED_ROWS_OF(struct counters)}},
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
    forget_bank(&reader->banks[0]);
    forget_bank(&reader->banks[1]);
    packed_rows_deinit(&reader->earlier_bytes);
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

static void add_counters(struct sum *sum, struct counters both, bool sampled, uint32_t longest)
{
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

// Of a site, in both banks.
static struct counters counters_of(const struct counter_reader *reader, uint32_t id)
{
    struct counters both = {0}, own;
    for (const struct bank *bank = reader->banks; bank < reader->banks + 2; bank++) {
        if (id >= bank->sites.count)
            continue;
        packed_rows_read(&bank->sites, id, &own);
        counters_add(&both, &own);
        size_t tally = vec_count_up_to(&bank->tallies, site, id);
        if (tally && bank->tallies.items[tally - 1].site == id)
            counters_add(&both, &bank->tallies.items[tally - 1].counters);
    }
    return both;
}

// The sums of the sites that are shown as another.
struct joined {
    VEC(struct sum) sums;
    uint32_t *numbers; // by that other site: an index in `sums`, of which the first is all zeros
};

static void joined_deinit(struct joined *joined)
{
    vec_deinit(&joined->sums);
    free(joined->numbers);
}

static void join_sites(struct counter_reader *reader, struct joined *joined, const uint32_t *longest)
{
    vec_push(&joined->sums, (struct sum){0});
    for (uint32_t id = 0; id < reader->site_count; id++) {
        const struct known_site *site = site_table_site(&reader->site_table, id);
        if (!site || site->base == id)
            continue;
        struct counters both = counters_of(reader, id);
        bool sampled = site->kind == SITE_SAMPLED;
        if (sampled && both.allocs)
            note_interval(reader, known_site_sample_bytes(site));
        if (!joined->numbers[site->base]) {
            joined->numbers[site->base] = (uint32_t)joined->sums.count;
            vec_push(&joined->sums, (struct sum){0});
        }
        add_counters(&joined->sums.items[joined->numbers[site->base]], both, sampled, longest[id]);
    }
}

static void list_sites(struct counter_reader *reader, struct stats *stats)
{
    const struct region_file *region = &reader->trace->region;
    uint32_t count = reader->site_count;
    SCOPED(joined_deinit) struct joined joined = {.numbers = xcalloc(count, sizeof(uint32_t))};
    scoped_free uint32_t *longest = xcalloc(count, sizeof *longest);
    region_read(region, region->layout.longest, longest, count * sizeof *longest);
    join_sites(reader, &joined, longest);
    stats->sites.count = 0;
    for (uint32_t id = 0; id < count; id++) {
        struct known_site *site = site_table_site(&reader->site_table, id);
        if (!site || site->base != id)
            continue;
        struct sum sum = joined.sums.items[joined.numbers[id]];
        add_counters(&sum, counters_of(reader, id), false, longest[id]);
        if (sum.counters.allocs)
            vec_push(&stats->sites, stats_of(id, site, &sum));
    }
}

static void measure_growth(struct counter_reader *reader, struct stats *stats)
{
    uint64_t now = clock_now_ms();
    struct packed_rows renewed = PACKED_ROWS_OF(int64_t[2]);
    bool advances = growth_is_due(&reader->growth, now);
    vec_each (site, &stats->sites) {
        int64_t earlier[2] = {0};
        while (advances && renewed.count < site->id)
            packed_rows_add(&renewed, earlier);
        if (site->id < reader->earlier_bytes.count)
            packed_rows_read(&reader->earlier_bytes, site->id, earlier);
        site->growth_bytes_per_s = growth_measure(&reader->growth, now, earlier, site->live_bytes);
        if (advances)
            packed_rows_add(&renewed, earlier);
    }
    if (advances) {
        packed_rows_deinit(&reader->earlier_bytes);
        reader->earlier_bytes = renewed;
    }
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
    packed_rows_deinit(&reader->earlier_bytes);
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
