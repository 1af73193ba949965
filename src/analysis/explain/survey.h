// One reading of a process's memory: where it is, who holds it, and what is lost or pinned.
#pragma once

#include "analysis/holders/list.h"
#include "analysis/rss_split.h"

#define SURVEYS_MAX 3

// Less than this, or than this share of RSS, is not what makes a process large.
#define LARGE_BYTES_MIN (16 * MIB)
#define LARGE_SHARE_MIN 0.1

// The largest group among some blocks. Its text is in the survey's `notes`.
struct sample_group {
    const char *type;
    struct stack *stack; // NULL if the agent did not see them
    uint64_t bytes, blocks;
};

struct survey {
    int64_t elapsed_ms, rss_bytes; // as in the snapshot
    bool has_split, has_runtime, has_native;
    struct rss_split split;
    struct holder_list runtime, native; // of the runtime's heap, and of malloc's; timed by clock_now_ms()
    struct error failure;               // why the split or the holders are missing
    uint64_t unreached_bytes;           // in `native`, if that is enough to report; else 0
    uint64_t lost_bytes;                // of one instant, if there is `unreached_bytes`
    struct error unconfirmed;           // why there was no such instant
    struct sample_group lost, pinning;
    bool has_groups;
    origin_group_list groups; // of a runtime that has no holders

    uint64_t took_ms;
    double pause_ms; // at most
    struct notes notes;
};

// The oldest first. They are kept with the target.
struct surveys {
    struct survey taken[SURVEYS_MAX];
    size_t count;
    double earlier_pause_ms; // of those that were pushed out
};

struct surveys *surveys_of(struct target *target);
// Adds a survey, which may push out the oldest. Of a target that cannot be read now, such as a
// recording, it has only the latest holders.
void surveys_add(struct target *target, struct walk_terms terms);
void surveys_clear(struct target *target);

// Whether `bytes` are a large part of the surveyed process.
bool survey_is_large(const struct survey *survey, uint64_t bytes);
// The same for memory that nothing points to, of which less is worth telling.
bool survey_is_much_lost(const struct survey *survey, uint64_t bytes);
// The bytes of the row `(unreachable)`.
uint64_t holders_unreached_bytes(const struct holder_list *holders);
