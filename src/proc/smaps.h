// /proc/PID/smaps: the mappings, with the kernel's account of each. Reading it walks the page tables of all
// that is resident, so it is for reports, not for every sample.
#pragma once

#include "proc/maps.h"

struct mapping_usage {
    // Reserved huge pages (hugetlbfs) are in none of these, as they are not in the kernel's RSS.
    uint64_t rss_bytes, pss_bytes;
    uint64_t private_bytes, shared_bytes; // mapped here alone, or elsewhere too; together they are the RSS
    uint64_t anonymous_bytes;             // of the RSS: no file stands behind it
    uint64_t huge_bytes;                  // of the RSS: in transparent huge pages
    uint64_t lazy_free_bytes;             // of the RSS: given up with MADV_FREE, and not yet taken
    uint64_t swap_bytes;
    uint64_t hugetlb_private_bytes, hugetlb_shared_bytes;
};

struct smaps {
    struct maps maps;
    VEC(struct mapping_usage) usage; // one for each of `maps.list`
};

// Takes over `text`, which came from malloc. Lines that make no sense are passed over.
void smaps_parse(struct smaps *smaps, char *text);
// Call smaps_deinit() even on failure.
bool smaps_read(struct smaps *smaps, const struct process *process, struct error *err);
void smaps_deinit(struct smaps *smaps);
#define scoped_smaps SCOPED(smaps_deinit)

// `mapping` is one of `smaps->maps.list`.
static inline const struct mapping_usage *smaps_usage(const struct smaps *smaps,
                                                      const struct mapping *mapping)
{
    return &smaps->usage.items[mapping - smaps->maps.list.items];
}

void mapping_usage_add(struct mapping_usage *sum, const struct mapping_usage *usage);
// No page of it is resident or swapped. It may still map the zero page.
bool mapping_usage_is_empty(const struct mapping_usage *usage);
