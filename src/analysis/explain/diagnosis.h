// `explain`: watching a process or a family, surveying it, and drawing the findings. doc/explain.md has the
// rules.
#pragma once

#include "analysis/explain/finding.h"
#include "inspection/inspection.h"

struct diagnosis_terms {
    struct target *only; // NULL for all the inspection's
    bool may_wait;       // it may poll the inspection; there is no `only` then
    bool time_given;     // else it watches for as long as the answer needs
    uint64_t time_ms;
    bool keep_surveys;     // those of an earlier diagnosis will do
    bool force_survey;     // but one more is to be taken
    int64_t rss_max_bytes; // a larger process is not surveyed; 0 for no limit
    struct walk_terms walk;
};

// For a diagnosis that nobody has asked for, beside other things: it neither waits, nor stops the process,
// nor takes long.
struct diagnosis_terms diagnosis_terms_unasked(struct target *target);
// `only` for a front end that shows one process at a time, where the first stands for its family.
struct target *diagnosis_scope(struct target *shown);

struct diagnosis {
    target_list members; // the first is the one that the user named
    struct findings findings;
    double bytes_per_s; // by which they grow together; 0 unless a finding is `growing`
    size_t surveyed;    // of the members
    double pause_ms;    // at most, in all
};

// It never fails: what it could not see, also because it was cancelled, is a finding. The findings point at
// the targets, so use them before the inspection is polled again.
void diagnosis_make(struct diagnosis *diagnosis, struct inspection *inspection,
                    const struct diagnosis_terms *terms);
void diagnosis_deinit(struct diagnosis *diagnosis);
