#include "inspect/residency.h"

#include "proc/pagemap.h"
#include "trace/presence.h"

#define RECOUNT_BYTES (16 * MIB) // less than this is counted every time

static int64_t resident_bytes(const struct pagemap *pagemap, uint64_t start, uint64_t size)
{
    scoped_vec page_runs runs = {0};
    pagemap_runs(pagemap, start, start + size, &runs);
    uint64_t bytes = 0;
    vec_each (run, &runs)
        bytes += run->kind == RUN_RESIDENT ? run->end - run->start : 0;
    return (int64_t)bytes;
}

// A region is mostly unused address space, which pagemap is slow to cross without its scan: look only where
// the agent has been.
static int64_t region_bytes(const struct pagemap *pagemap, const struct trace *trace)
{
    struct region_part arrays[REGION_ARRAYS];
    region_used_arrays(&trace->region, arrays);
    int64_t bytes = resident_bytes(pagemap, trace->region_address, sizeof(struct region));
    for (size_t i = 0; i < REGION_ARRAYS; i++)
        bytes += resident_bytes(pagemap, trace->region_address + arrays[i].offset, arrays[i].size);
    return bytes;
}

// A large region is slow to count, and its pages come and go only with the process's shared memory.
static int64_t piece_bytes(struct target *target, const struct pagemap *pagemap, const struct piece *piece,
                           uint64_t shared_bytes)
{
    if (piece->kind != PIECE_REGION || !target->trace)
        return resident_bytes(pagemap, piece->start, piece->end - piece->start);
    if (shared_bytes != target->region_rss.shared_bytes || shared_bytes < RECOUNT_BYTES)
        target->region_rss.bytes = pagemap->scans
                                       ? resident_bytes(pagemap, piece->start, piece->end - piece->start)
                                       : region_bytes(pagemap, target->trace);
    target->region_rss.shared_bytes = shared_bytes;
    return target->region_rss.bytes;
}

static void subtract_ours(struct target *target, uint64_t shared_bytes, struct residency *residency)
{
    scoped_maps struct maps maps;
    scoped_vec piece_list pieces = {0};
    if (!maps_read(&maps, &target->process, &(struct error){0}))
        return;
    pieces_find(&maps, &pieces);
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    if (!pieces.count || !pagemap_open(&pagemap, &target->process, &(struct error){0}))
        return;
    vec_each (piece, &pieces) {
        residency->vsz_bytes -= (int64_t)(piece->end - piece->start);
        residency->agent_rss_bytes += piece_bytes(target, &pagemap, piece, shared_bytes);
    }
    residency->rss_bytes -= MIN(residency->rss_bytes, residency->agent_rss_bytes);
}

bool residency_read(struct target *target, struct residency *residency)
{
    scoped_free char *status = process_read_file(&target->process, "status");
    *residency = (struct residency){
        .rss_bytes = (int64_t)status_number(status, "VmRSS"),
        .vsz_bytes = (int64_t)status_number(status, "VmSize"),
    };
    if (!residency->vsz_bytes)
        return false;
    if (target->readable)
        subtract_ours(target, status_number(status, "RssShmem"), residency);
    return true;
}
