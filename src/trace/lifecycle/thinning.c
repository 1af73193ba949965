// A block that was entered with probability p stays with probability q / p, where q is that of the new
// interval, and then weighs 1 / q like any other sample. The counters follow, so every estimate stays
// unbiased.
#include "trace/lifecycle/thinning.h"

#include "agent/counting/poisson.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/page.h"
#include "base/pause.h"
#include "inject/handlers.h"
#include "inject/stop.h"
#include "inject/tracer.h"
#include "trace/counters/block_table.h"
#include "trace/counters/peaks.h"
#include "trace/image.h"
#include "trace/thread_records.h"

#define TIMEOUT_MS 200
#define FILTERING_MS_MAX 50
#define TABLE_BYTES_A_MS (400 * KIB) // a cautious figure

struct site_change {
    struct site record;
    uint32_t sampled_part;  // of its base, at the new interval; 0 until it is needed
    uint64_t allocs, bytes; // to add, in two's complement
};

struct thinning {
    struct trace *trace;
    const struct region_file *region;
    uint64_t goal_bytes, interval, cut;
    unsigned short random[3];
    struct map changes; // by site
    table_entry_list kept;
    void (*work)(struct thinning *thinning); // while no thread is in the agent
};

uint64_t thinning_table_bytes(const struct trace *trace)
{
    const struct region_file *region = &trace->region;
    struct region_usage usage = region_usage(region);
    return (usage.nodes - layout_first_node(&region->layout)) * NODE_BYTES +
           (usage.shadows - 1) * SHADOW_BYTES;
}

static uint64_t site_offset(const struct region_file *region, uint32_t id)
{
    return region->layout.sites + id * sizeof(struct site);
}

static struct site_change *change_of(struct thinning *thinning, uint32_t id)
{
    struct site_change *change = map_get(&thinning->changes, id);
    if (!change) {
        map_put(&thinning->changes, id, change = xcalloc(1, sizeof *change));
        region_read(thinning->region, site_offset(thinning->region, id), &change->record,
                    sizeof change->record);
    }
    return change;
}

// The agent may make a twin of it later, which does no harm: both are shown as their base. 0 if there is no
// room.
static uint32_t sampled_part(struct thinning *thinning, uint32_t base)
{
    const struct region_file *region = thinning->region;
    struct site_change *change = change_of(thinning, base);
    uint32_t id = region_usage(region).sites;
    if (change->sampled_part || id >= region->layout.site_count)
        return change->sampled_part;
    struct site part = {.kind = SITE_SAMPLED, .ready = 1, .base = base, .sample_bytes = thinning->interval};
    region_write(region, site_offset(region, id), &part, sizeof part);
    region->head->usage.sites = id;
    region->head->usage.bytes += SITE_BYTES;
    return change->sampled_part = id;
}

static void count(struct thinning *thinning, uint32_t site, struct weight weight, int64_t sign)
{
    struct site_change *change = change_of(thinning, site);
    change->allocs += (uint64_t)sign * weight.blocks;
    change->bytes += (uint64_t)sign * weight.bytes;
}

// False if the block goes.
static bool resample(struct thinning *thinning, struct held *block)
{
    if (block->born < CUT_FLOOR(thinning->cut)) // from before a reset
        return false;
    const struct site *site = &change_of(thinning, block->site)->record;
    bool sampled = site->kind == SITE_SAMPLED;
    if (sampled && (site->sample_bytes >= thinning->interval || site->base >= block->site))
        return true;
    struct weight before = poisson_weight(block->size, sampled ? site->sample_bytes : 0);
    struct weight after = poisson_weight(block->size, thinning->interval);
    bool stays = erand48(thinning->random) * (double)after.blocks < (double)before.blocks;
    uint32_t part = sampled_part(thinning, site_peak_owner(site, block->site));
    if (!part)
        return true;
    before.blocks = sampled ? before.blocks : 1;
    count(thinning, block->site, before, -1);
    if (stays)
        count(thinning, block->site = part, after, 1);
    return stays;
}

static bool is_sound(const struct thinning *thinning, struct table_entry entry)
{
    return entry.block.site < thinning->region->layout.site_count &&
           (entry.key >= KEY_POOL || entry.block.site);
}

static void keep(void *context, struct table_entry entry)
{
    struct thinning *thinning = context;
    if (!is_sound(thinning, entry))
        return;
    entry.sampled = change_of(thinning, entry.block.site)->record.kind == SITE_SAMPLED;
    vec_push(&thinning->kept, entry);
}

// A pool's blocks are chained into a ring, and all stay.
static void consider(void *context, struct table_entry entry)
{
    struct thinning *thinning = context;
    if (is_sound(thinning, entry) && (entry.key >= KEY_POOL || resample(thinning, &entry.block)))
        keep(thinning, entry);
}

static void write_changes(const struct thinning *thinning)
{
    unsigned bank = CUT_BANK(thinning->cut);
    map_each (entry, &thinning->changes) {
        struct site_change *change = entry->value;
        struct counters *counters = &change->record.banks[bank];
        counters->allocs += change->allocs;
        counters->alloc_bytes += change->bytes;
        region_write(thinning->region,
                     site_offset(thinning->region, (uint32_t)entry->key) + offsetof(struct site, banks) +
                         bank * sizeof *counters,
                     counters, sizeof *counters);
        uint32_t owner = site_peak_owner(&change->record, (uint32_t)entry->key);
        if (change->bytes && owner < thinning->region->layout.site_count)
            peaks_adjust(thinning->region, owner, (int64_t)change->bytes);
    }
    thinning->region->head->usage.unbuffered_changes++; // so that the next reading sees it
}

static void return_to_budget(const struct region_file *region, uint64_t freed_bytes)
{
    volatile struct region_usage *usage = &region->head->usage;
    uint64_t used = usage->bytes - MIN(usage->bytes, freed_bytes);
    uint64_t drawn = MIN(usage->drawn_bytes, used / 3 * 4);
    region_return(region, usage->drawn_bytes - drawn);
    usage->bytes = used;
    usage->drawn_bytes = drawn;
    usage->thin_bytes = 0;
}

static void thin_table(struct thinning *thinning)
{
    struct trace *trace = thinning->trace;
    volatile struct region *head = trace->region.head;
    uint64_t before = thinning_table_bytes(trace), live_bytes = (uint64_t)MAX(head->peak.live_bytes, 0);
    thinning->cut = head->control.cut;
    thinning->interval = MAX(KIB, head->control.sample_bytes);
    while (thinning->interval < live_bytes / (thinning->goal_bytes / BLOCK_COST_BYTES) &&
           thinning->interval <= SAMPLE_BYTES_MAX / 2)
        thinning->interval *= 2;

    head->usage.dropped++; // if we are killed halfway, the figures must not pass for complete
    head->usage.shortages |= SHORTAGE_THINNED;
    head->control.sample_bytes = head->control.thinned_sample_bytes = thinning->interval;
    memory_write(&trace->access.memory, STATE_AT(trace->image_base, has_sampled), &(uint32_t){1},
                 sizeof(uint32_t));
    thread_records_clear(&trace->access.memory, trace->image_base, offsetof(struct thread, spare_slot));
    block_table_each(&trace->region, NULL, consider, thinning);
    log_line("blocks chosen");
    block_table_replace(&trace->region, &thinning->kept);
    write_changes(thinning);
    return_to_budget(&trace->region, before - MIN(before, thinning_table_bytes(trace)));
    head->usage.dropped--;
}

static void filter_table(struct thinning *thinning)
{
    struct trace *trace = thinning->trace;
    volatile struct region *head = trace->region.head;
    uint64_t before = thinning_table_bytes(trace);
    block_table_each(&trace->region, NULL, keep, thinning);
    head->usage.dropped++;
    thread_records_clear(&trace->access.memory, trace->image_base, offsetof(struct thread, spare_slot));
    head->control.filtered = 1;
    block_table_replace(&trace->region, &thinning->kept);
    head->usage.bytes += thinning_table_bytes(trace) - before;
    head->usage.dropped--;
}

// mlockall() fills them.
static void free_unused_pages(const struct region_file *region)
{
    struct region_part arrays[REGION_ARRAYS];
    region_used_arrays(region, arrays);
    for (size_t i = 0; i < REGION_ARRAYS; i++) {
        uint64_t start = round_up(arrays[i].offset + arrays[i].size, page_bytes());
        uint64_t end = i + 1 < REGION_ARRAYS ? arrays[i + 1].offset : region->layout.size;
        if (start < end)
            region_clear(region, start, end - start);
    }
}

// The agent calls the vDSO for the time.
static bool is_agent_code(const void *context, uint64_t address)
{
    const struct trace *trace = context;
    const struct module *vdso = modules_at(trace->modules, trace->modules->vdso_base);
    return address - (trace->image_base + IMAGE_CODE) < IMAGE_TRAMPOLINES - IMAGE_CODE ||
           (vdso && address >= vdso->start && address < vdso->end);
}

// One that is in a system call waits for the agent's lock, and is in the middle of nothing.
static bool is_counting(const void *trace, const struct stopped_thread *thread)
{
    return !registers_in_syscall(&thread->regs) && is_agent_code(trace, registers_pc(&thread->regs));
}

static void give_back(struct thinning *thinning)
{
    if (thinning->goal_bytes < thinning_table_bytes(thinning->trace))
        thin_table(thinning);
    free_unused_pages(thinning->region);
}

static void thinning_deinit(struct thinning *thinning)
{
    map_each (entry, &thinning->changes)
        free(entry->value);
    map_deinit(&thinning->changes);
    vec_deinit(&thinning->kept);
}

static bool stop_and_work(void *context, struct error *err)
{
    struct thinning *thinning = context;
    struct trace *trace = thinning->trace;
    scoped_maps struct maps maps = {0};
    scoped_stop struct stop stop = {0};
    if (!maps_read(&maps, trace->access.process, err) || !stop_all(&stop, trace->access.process, err) ||
        !stop_move_out(&stop, is_counting, trace, "the agent", TIMEOUT_MS, err))
        return false;
    if (memory_is_gone(&trace->access.memory))
        return process_lost(trace->access.process, err);
    if (handlers_return_to(trace->access.modules, &stop, &maps, is_agent_code, trace))
        return error_again(err, "a signal handler has interrupted the agent");
    thinning->work(thinning);
    return true;
}

bool thinning_run(struct trace *trace, uint64_t goal_bytes, struct error *err)
{
    uint64_t now = clock_now_ns(), table_bytes = thinning_table_bytes(trace);
    SCOPED(thinning_deinit)
    struct thinning thinning = {
        .work = give_back,
        .trace = trace,
        .region = &trace->region,
        .goal_bytes = MAX(goal_bytes, page_bytes()),
        .random = {(unsigned short)now, (unsigned short)(now >> 16), (unsigned short)(now >> 32)}};
    scoped_free char *subject = xasprintf("to give memory back, pid %d", trace->access.process->pid);
    return pause_check(subject, goal_bytes < table_bytes ? (double)table_bytes / TABLE_BYTES_A_MS : 0, err) &&
           tracer_retry(stop_and_work, &thinning, TIMEOUT_MS, err);
}

void thinning_prepare_auto(struct trace *trace)
{
    SCOPED(thinning_deinit)
    struct thinning thinning = {.work = filter_table, .trace = trace, .region = &trace->region};
    double pause_ms = (double)thinning_table_bytes(trace) / TABLE_BYTES_A_MS;
    if (!trace->region.head->control.filtered && trace->access.process && pause_ms <= FILTERING_MS_MAX &&
        pause_check("to make frees cheap, the process", pause_ms, ERROR_LOGGED))
        tracer_retry(stop_and_work, &thinning, TIMEOUT_MS, ERROR_LOGGED);
}

void thinning_release(struct trace *trace)
{
    if (trace->released)
        return;
    trace->released = true;
    trace->region.prepaid = false;
    region_return(&trace->region, region_held_bytes(&trace->region));
    region_clear(&trace->region, page_bytes(), trace->region.layout.size - page_bytes());
}
