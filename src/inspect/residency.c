#include "inspect/residency.h"

#include "trace/presence.h"

#include <fcntl.h>
#include <unistd.h>

#define PAGES_A_READ 4096UL

static int64_t resident_bytes(int pagemap, uint64_t start, uint64_t size)
{
    uint64_t entries[PAGES_A_READ];
    int64_t pages = 0;
    for (uint64_t page = start / PAGE_BYTES, end = round_up(start + size, PAGE_BYTES) / PAGE_BYTES;
         page < end; page += PAGES_A_READ) {
        ssize_t got = pread(pagemap, entries, MIN(PAGES_A_READ, end - page) * sizeof *entries,
                            (off_t)(page * sizeof *entries));
        // Present, and either a file's or exclusively ours: the shared zero page counts in nobody's RSS.
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *entries; i++)
            pages += entries[i] >> 63 && entries[i] & (1ULL << 61 | 1ULL << 56);
    }
    return pages * (int64_t)PAGE_BYTES;
}

// A region is mostly unused address space, which pagemap is slow to cross: look only where the agent has
// been.
static int64_t region_bytes(int pagemap, const struct trace *trace)
{
    const struct region_layout *layout = &trace->region.layout;
    struct region_usage usage = region_usage(&trace->region);
    const uint64_t parts[][2] = {
        {0, sizeof(struct region)},
        {layout->sites, usage.sites * sizeof(struct site)},
        {layout->longest, usage.sites * sizeof(uint32_t)},
        {layout->frames, usage.frames * sizeof(uint64_t)},
        {layout->lanes, usage.lanes * sizeof(struct lane)},
        {layout->nodes, usage.nodes * sizeof(struct node)},
        {layout->blocks, usage.nodes * (NODE_SLOTS * sizeof(struct block))},
    };
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        bytes += resident_bytes(pagemap, trace->region_address + parts[i][0], parts[i][1]);
    return bytes;
}

static void subtract_ours(const struct target *target, struct residency *residency)
{
    scoped_maps struct maps maps;
    scoped_vec piece_list pieces = {0};
    if (!maps_read(&maps, &target->process, &(struct error){0}))
        return;
    pieces_find(&maps, &pieces);
    scoped_close int pagemap = pieces.count ? process_open_file(&target->process, "pagemap", O_RDONLY) : -1;
    vec_each (piece, &pieces) {
        residency->vsz_bytes -= (int64_t)(piece->end - piece->start);
        residency->agent_rss_bytes += piece->kind == PIECE_REGION && target->trace
                                          ? region_bytes(pagemap, target->trace)
                                          : resident_bytes(pagemap, piece->start, piece->end - piece->start);
    }
    residency->rss_bytes -= MIN(residency->rss_bytes, residency->agent_rss_bytes);
}

bool residency_read(const struct target *target, struct residency *residency)
{
    scoped_free char *status = process_read_file(&target->process, "status");
    *residency = (struct residency){
        .rss_bytes = (int64_t)status_number(status, "VmRSS"),
        .vsz_bytes = (int64_t)status_number(status, "VmSize"),
    };
    if (!residency->vsz_bytes)
        return false;
    if (target->readable)
        subtract_ours(target, residency);
    return true;
}
