// The sentences of a diagnosis that are no finding.
#pragma once

#include "analysis/explain/diagnosis.h"
#include "report/table.h"

// The places in a table's `summary`. A sentence that does not apply is "".
enum summary_line {
    SUMMARY_PROCESS, // "shop (pid 4182, C++, glibc)"
    SUMMARY_STATE,   // "RSS 412M of a 512M limit; growing 1.9M/s, full in 52s"
    SUMMARY_HEALTH,  // if there are no findings
    SUMMARY_PARTS,   // "malloc in use 331M | malloc free 64M"
    SUMMARY_COST,    // "watched for 10.0s; paused 1.2ms"
};

void summary_add(struct table *table, const struct diagnosis *diagnosis);
