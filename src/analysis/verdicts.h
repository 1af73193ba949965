// Whether a target leaks, where, and how fast, as of the last tick. It works for every kind of target: live,
// from a recording, or one that `meminspect watch` follows (which has only RSS and VSZ).
#pragma once

#include "analysis/trends.h"
#include "trend/verdict.h"

// "rss", "vsz", "heap" or "site".
const char *subject_name(enum subject subject);

struct finding {
    enum subject subject;
    struct judgement judgement;
    int64_t bytes;       // in the snapshot
    double time_left_ms; // until the limit, if it grows; else NAN
    // For SUBJECT_SITE. After a change of depth it stands for all the sites at its location, and this is the
    // largest of them. It points into the snapshot.
    const struct site_stats *site;
};

typedef VEC(struct finding) finding_list;

// One figure of the whole process: anything but SUBJECT_SITE. RSS and VSZ are cheap.
struct finding verdicts_whole(struct target *target, enum subject subject);
// Appends RSS and VSZ; then, if it is traced, the heap and each site: growing ones first, fastest first.
void verdicts_list(struct target *target, finding_list *findings);

// How far a site or a type must have risen to be called growing: every server has small bounded logs that
// fill slowly.
double verdicts_telling_bytes(struct target *target);
