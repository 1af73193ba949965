#include "pages/copies.h"

#include "base/clock.h"
#include "base/page.h"

#include <string.h>

#define DEPTH_MAX 128
#define REFRESH_MS 200
#define TIMEOUT_MS 1000 // for a fault to finish
#define WINDOW_PAGES 64UL

// Every fault that the kernel has handled for the process, also those that raise no event.
static uint64_t count_kernel_faults(const struct process *process)
{
    struct process_stat stat;
    return process_stat(process, &stat) ? stat.faults : 0;
}

bool copies_init(struct copies *copies, const struct process *process, struct error *err)
{
    *copies = (struct copies){.process = process, .pagemap.fd = -1};
    if (!modules_init(&copies->modules, process, err))
        return false;
    // Now, and not in the first burst; and a short-lived process may be gone by then.
    vec_each (module, &copies->modules.loaded)
        module_file(*module);
    copies->unwinder = unwinder_create(&copies->modules);
    copies->faults = faults_open(process, &copies->refusal);
    copies->kernel_faults = count_kernel_faults(process);
    if (pagemap_open(&copies->pagemap, process, err) &&
        inventory_take(&copies->before, process, INVENTORY_PAGES, err)) {
        copies->exact = copies->before.exact && (!copies->faults || faults_tell_frames(copies->faults));
        return true;
    }
    copies_deinit(copies);
    return false;
}

void copies_finish(struct copies *copies)
{
    faults_close(TAKE(copies->faults));
    pagemap_close(&copies->pagemap);
    inventory_deinit(&copies->before);
    vec_deinit(&copies->suspects);
}

void copies_deinit(struct copies *copies)
{
    copies_finish(copies);
    map_each (site, &copies->sites)
        free(site->value);
    map_deinit(&copies->sites);
    vec_each (item, &copies->unattributed)
        free(item->mapping);
    vec_deinit(&copies->unattributed);
    unwinder_destroy(copies->unwinder);
    modules_deinit(&copies->modules);
}

// Libraries and the agent come and go. Looking for that costs a read of the mappings, so it is done only now
// and then.
static void refresh_code(struct copies *copies)
{
    uint64_t began_ms = clock_now_ms();
    if (began_ms < copies->refreshed_ms + REFRESH_MS)
        return;
    unwinder_refresh(copies->unwinder);
    copies->refreshed_ms = began_ms + 20 * (clock_now_ms() - began_ms); // later, the slower it is
}

static struct copy_site *site_of(struct copies *copies, const struct stack_sample *stack)
{
    struct backtrace trace;
    refresh_code(copies);
    unwind_sample(copies->unwinder, stack, &trace);
    size_t depth = MIN(trace.count, DEPTH_MAX);
    struct code_address frames[DEPTH_MAX];
    for (size_t i = 0; i < depth; i++)
        frames[i] =
            (struct code_address){trace.addresses[i], modules_at(&copies->modules, trace.addresses[i] - 1)};
    uint64_t key = map_hash(0, frames, depth * sizeof *frames);
    struct copy_site *site = map_get(&copies->sites, key);
    if (!site) {
        site = xmalloc(sizeof *site + depth * sizeof *frames);
        *site = (struct copy_site){.cut = trace.cut || depth < trace.count,
                                   .complete = trace.complete && depth == trace.count,
                                   .depth = depth};
        memcpy(site->frames, frames, depth * sizeof *frames);
        map_put(&copies->sites, key, site);
    }
    return site;
}

// Marks pages whose faults we have seen, so that the next comparison of inventories skips them.
static void mark_accounted(struct copies *copies, uint64_t address, uint64_t bytes)
{
    struct inventory *inventories[] = {&copies->before, copies->after};
    uint64_t start = round_down(address, bytes);
    for (size_t i = 0; i < COUNT_OF(inventories) && inventories[i]; i++)
        for (struct inventory_page page = inventory_seek(inventories[i], start, start + bytes); page.entry;
             inventory_step(&page))
            *page.entry |= INVENTORY_STRUCK;
}

// A write to this page must make a copy, if its mapping is private.
static bool needs_copy(uint64_t entry)
{
    return entry_is_mapped(entry) && (entry & PAGEMAP_FILE || !(entry & PAGEMAP_EXCLUSIVE));
}

static bool was_shared(const struct copies *copies, const struct fault *fault, const struct mapping *mapping,
                       uint64_t entry)
{
    if (entry & PAGEMAP_PRESENT && !(entry & INVENTORY_STRUCK) &&
        (!copies->exact || pagemap_frame(entry) == fault->frame))
        return needs_copy(entry) || (entry & INVENTORY_HUGE && copies->exact);
    // The page is new or has changed since the inventory. A frame number will settle it; else only a file's
    // page is surely copied.
    return copies->exact || (mapping && mapping->inode);
}

static void on_fault(void *context, const struct fault *fault)
{
    struct copies *copies = context;
    copies->seen_faults++;
    const uint64_t *known = inventory_find(&copies->before, fault->address);
    uint64_t entry = known ? *known : 0;
    const struct mapping *mapping = maps_find(&copies->before.smaps.maps, fault->address);
    // Most kernels give no frame for the zero page.
    bool is_zero = copies->exact ? !fault->frame || pagemap_is_zero_frame(fault->frame)
                                 : (entry & (INVENTORY_ZERO | INVENTORY_STRUCK)) == INVENTORY_ZERO;
    bool is_agents = agent_mappings_at(&copies->before.ours, fault->address);
    if (fault->page_bytes && !is_zero && !is_agents)
        vec_push(&copies->suspects, (struct suspect){
                                        .address = round_down(fault->address, page_bytes()),
                                        .page_bytes = fault->page_bytes,
                                        .frame = copies->exact ? fault->frame : 0,
                                        .round = copies->round,
                                        .seen_ms = copies->round_ms,
                                        .site = site_of(copies, &fault->stack),
                                        .was_shared = was_shared(copies, fault, mapping, entry),
                                    });
    mark_accounted(copies, fault->address, page_bytes());
}

static void on_fork(void *context)
{
    struct copies *copies = context;
    copies->forked = copies->forked_lately = true;
}

// Pagemap entries, read ahead.
struct window {
    uint64_t start;
    bool valid;
    uint64_t entries[WINDOW_PAGES];
};

// 0 once the process has gone.
static uint64_t entry_now(const struct copies *copies, struct window *window, uint64_t address)
{
    uint64_t start = round_down(address, WINDOW_PAGES * page_bytes());
    if (!window->valid || window->start != start)
        window->valid = pagemap_read(&copies->pagemap, window->start = start, window->entries, WINDOW_PAGES);
    return window->valid ? window->entries[(address - start) / page_bytes()] : 0;
}

// The kernel splits a transparent huge page and copies one part, but copies a reserved one whole.
static uint64_t bytes_copied(const struct copies *copies, const struct suspect *suspect)
{
    scoped_vec page_runs runs = {0};
    bool whole = suspect->page_bytes > page_bytes() &&
                 pagemap_runs(&copies->pagemap, suspect->address, suspect->address + 1, &runs) &&
                 runs.count && runs.items[0].huge;
    return whole ? suspect->page_bytes : page_bytes();
}

// If the page is gone, with its mapping or its process, decide by its mapping at the last inventory.
static bool is_copy(const struct copies *copies, const struct suspect *suspect, uint64_t entry)
{
    if (!(entry & PAGEMAP_PRESENT)) {
        const struct mapping *mapping = maps_find(&copies->before.smaps.maps, suspect->address);
        return mapping && mapping->writable && !mapping->shared;
    }
    return !(entry & PAGEMAP_FILE) &&
           (suspect->frame ? pagemap_frame(entry) != suspect->frame : entry & PAGEMAP_EXCLUSIVE);
}

// Decides whether the fault copied the page. False if it is too early: the fault may not have finished.
static bool judge(struct copies *copies, struct suspect *suspect, struct window *window)
{
    suspect->was_shared |= copies->forked;
    if (!suspect->was_shared)
        return true;
    uint64_t entry = entry_now(copies, window, suspect->address);
    if (!is_copy(copies, suspect, entry)) {
        bool settled = !needs_copy(entry) && suspect->page_bytes == page_bytes();
        return settled || copies->round_ms - suspect->seen_ms > TIMEOUT_MS;
    }
    uint64_t bytes = bytes_copied(copies, suspect);
    suspect->site->bytes += bytes;
    if (bytes > page_bytes())
        mark_accounted(copies, suspect->address, bytes);
    return true;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->frame, b->frame) ?: COMPARE(a->round, b->round);
}

// A suspect waits for one more round, in which a fork on another CPU, or a second thread's fault on the same
// page, can still come to light.
static void judge_all(struct copies *copies)
{
    struct window window = {0};
    struct suspect *suspects = copies->suspects.items;
    size_t count = copies->suspects.count, left = 0;
    vec_sort(&copies->suspects, compare_suspects);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && suspects[i + 1].address == suspects[i].address &&
            suspects[i + 1].frame == suspects[i].frame)
            suspects[i + 1].was_shared |= suspects[i].was_shared; // many faults, at most one copy
        else if (suspects[i].round == copies->round || !judge(copies, &suspects[i], &window))
            suspects[left++] = suspects[i];
    }
    copies->suspects.count = left;
}

void copies_advance(struct copies *copies)
{
    if (!copies->faults)
        return;
    copies->round++;
    copies->round_ms = clock_now_ms();
    faults_drain(copies->faults,
                 &(struct fault_handler){.fault = on_fault, .fork = on_fork, .context = copies});
    judge_all(copies);
}

static void add_unattributed(struct copies *copies, const char *mapping, uint64_t bytes)
{
    vec_each (item, &copies->unattributed) {
        if (strcmp(item->mapping, mapping) == 0) {
            item->bytes += bytes;
            return;
        }
    }
    vec_push(&copies->unattributed, (struct unattributed){.mapping = xstrdup(mapping), .bytes = bytes});
}

static uint64_t count_unseen(const struct copies *copies, const struct mapping *mapping)
{
    uint64_t pages = 0;
    struct inventory_page old = inventory_first(&copies->before, mapping);
    for (struct inventory_page page = inventory_first(copies->after, mapping); page.entry;
         inventory_step(&page)) {
        while (old.entry && old.address < page.address)
            inventory_step(&old);
        if (!old.entry || old.address != page.address || (*old.entry | *page.entry) & INVENTORY_STRUCK ||
            !entry_is_mapped(*old.entry) || !entry_is_mapped(*page.entry) || needs_copy(*page.entry))
            continue;
        bool may_have_moved = !copies->exact || pagemap_frame(*old.entry) != pagemap_frame(*page.entry);

        pages += may_have_moved && (copies->forked || needs_copy(*old.entry));
    }
    return pages;
}

// Without frame numbers, a page that the target copied looks like one that the other process let go of. But
// each copy took a fault, so there cannot be more copies than faults that we did not see. Of those,
// `meanwhile` came during the inventory, which may have passed their pages: they count next time too.
static void find_unseen(struct copies *copies, uint64_t kernel_faults, uint64_t meanwhile)
{
    uint64_t faults = kernel_faults - MIN(kernel_faults, copies->kernel_faults);
    uint64_t budget =
        copies->exact ? UINT64_MAX : faults - MIN(faults, copies->seen_faults) + copies->late_faults;
    vec_each (mapping, &copies->after->smaps.maps.list) {
        uint64_t pages = mapping->shared || !budget ? 0 : count_unseen(copies, mapping);
        pages = MIN(pages, budget);
        budget -= pages;
        if (pages)
            add_unattributed(copies, mapping_name(mapping), pages * page_bytes());
    }
    copies->late_faults = MIN(budget, meanwhile);
    copies->seen_faults -= MIN(faults, copies->seen_faults);
    copies->kernel_faults = kernel_faults;
}

bool copies_reconcile(struct copies *copies)
{
    copies_advance(copies);
    copies->forked_lately = false;
    scoped_inventory struct inventory after = {0};
    uint64_t earlier_faults = count_kernel_faults(copies->process);
    bool alive = !memory_is_gone(&copies->modules.memory) &&
                 inventory_take(&after, copies->process, INVENTORY_PAGES, ERROR_LOGGED);
    uint64_t kernel_faults = count_kernel_faults(copies->process);
    copies->after = alive ? &after : NULL;
    copies_advance(copies);
    copies_advance(copies);
    if (!alive)
        return false;
    find_unseen(copies, kernel_faults, kernel_faults - MIN(kernel_faults, earlier_faults));
    inventory_deinit(&copies->before);
    copies->before = after;
    after = (struct inventory){0};
    copies->after = NULL;
    copies->forked = copies->forked_lately;
    return true;
}
