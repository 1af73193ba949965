#include "inspection/residency.h"

#include "proc/pagemap.h"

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
static void recount_region(struct residency *residency, const struct pagemap *pagemap,
                           const struct trace *trace, uint64_t shared_bytes)
{
    if (shared_bytes != residency->shared_bytes || shared_bytes < RECOUNT_BYTES)
        residency->region_bytes =
            pagemap->scans ? resident_bytes(pagemap, trace->region_address, trace->region.layout.size)
                           : region_bytes(pagemap, trace);
    residency->shared_bytes = shared_bytes;
}

static void subtract_agent(struct residency *residency, const struct process *process,
                           const struct trace *trace, uint64_t shared_bytes)
{
    scoped_maps struct maps maps;
    scoped_vec agent_mapping_list agent_mappings = {0};
    if (!maps_read(&maps, process, ERROR_LOGGED))
        return;
    agent_mappings_find(&maps, &agent_mappings);
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    if (!agent_mappings.count || !pagemap_open(&pagemap, process, ERROR_LOGGED))
        return;
    vec_each (mapping, &agent_mappings) {
        bool known = trace && mapping->kind == MAPPING_REGION && mapping->start == trace->region_address;
        if (known)
            recount_region(residency, &pagemap, trace, shared_bytes);
        int64_t bytes = known ? residency->region_bytes
                              : resident_bytes(&pagemap, mapping->start, mapping->end - mapping->start);
        residency->vsz_bytes -= (int64_t)(mapping->end - mapping->start);
        residency->rss_bytes -= MIN(residency->rss_bytes, bytes);
        if (mapping->kind == MAPPING_REGION)
            residency->shmem_bytes -= MIN(residency->shmem_bytes, bytes);
    }
}

bool residency_read(struct residency *residency, const struct process *process, bool readable,
                    const struct trace *trace)
{
    scoped_free char *status = process_read_file(process, "status");
    residency->rss_bytes = (int64_t)status_number(status, "VmRSS");
    residency->vsz_bytes = (int64_t)status_number(status, "VmSize");
    residency->file_bytes = (int64_t)status_number(status, "RssFile");
    residency->shmem_bytes = (int64_t)status_number(status, "RssShmem");
    residency->swap_bytes = (int64_t)status_number(status, "VmSwap");
    residency->library_bytes = (int64_t)status_number(status, "VmLib");
    residency->data_bytes = (int64_t)status_number(status, "VmData");
    residency->stack_bytes = (int64_t)status_number(status, "VmStk");
    if (!residency->vsz_bytes)
        return false;
    if (readable)
        subtract_agent(residency, process, trace, status_number(status, "RssShmem"));
    return true;
}
