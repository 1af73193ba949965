// The latest figures of each target's heap of objects. Reports read these, so they work the same from a
// recording.
#pragma once

#include "analysis/holders/list.h"
#include "inspection/target.h"

// The native source if `native`, or if the target has no runtime with objects; else the runtime's. NULL for a
// recording.
const struct object_source *objects_source(const struct target *target, bool native);

// The latest that is known of a target's own source. A recording saves it, and fills it again.
struct object_stats {
    uint64_t types_generation, backtraces_generation,
        holders_generation; // 0 until there are any; raised by each renewal
    struct type_list types;
    struct backtrace_list backtraces;
    struct holder_list holders;
    bool polled; // the source has totals and a history
    struct heap_totals totals;
    struct heap_history history;
    bool depth_was_raised;
    int64_t raised_from; // the depth before it was last raised
};

// Never NULL. It is freed with the target.
struct object_stats *objects_latest(struct target *target);

// Replaces `latest->totals`.
void objects_set_totals(struct object_stats *latest, const struct heap_totals *totals);
// Replaces `latest->holders`, and takes the list over.
void objects_set_holders(struct object_stats *latest, struct holder_list list);
// Renews the totals, the history and the counted parts. It stops no thread and walks no heap.
void objects_poll(struct target *target);
// The totals and the history alone.
void objects_poll_totals(struct target *target);
// These ask the source, which may walk the heap: only when the user asks. Where the source can no longer be
// asked, as in a recording, they succeed if there are earlier figures.
bool objects_renew_types(struct target *target, const struct types_request *request, struct error *err);
bool objects_renew_backtraces(struct target *target, struct error *err);
bool objects_renew_holders(struct target *target, struct walk_terms terms, struct error *err);
// Whether that can be done now, and with no pause.
bool objects_holders_stop_nothing(const struct target *target);
