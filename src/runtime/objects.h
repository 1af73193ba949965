// A heap of typed objects: what a source (a runtime, or the native heap) answers, as plain data.
// All text here came from a target, and is untrusted. A figure that is not known is UNKNOWN, or NAN.
#pragma once

#include "base/checked.h"
#include "base/error.h"
#include "base/map.h"
#include "symbols/frame.h"

// What comes with every list below, and owns its text. Zero-initialised, it is empty, and so are the lists.
struct notes {
    bool estimated;  // some figures are scaled from samples
    bool incomplete; // something was left out, and a note says what
    VEC(const char *) lines;
    struct map strings;
};

// A copy of `text` that lasts as long as the list. Equal texts share one; NULL stays NULL.
const char *notes_keep(struct notes *notes, const char *text);
const char *notes_format(struct notes *notes, const char *format, ...) __attribute__((format(printf, 2, 3)));
void notes_add(struct notes *notes, const char *format, ...) __attribute__((format(printf, 2, 3)));
void notes_deinit(struct notes *notes);

struct type_stats {
    const char *name;
    const char *language; // one of the source's `languages`, or NULL
    int64_t live_count, live_bytes;
    int64_t total_count, total_bytes; // ever allocated, since counting began
    double avg_age_gcs;               // collections survived, over live and dead objects
    int64_t backtraces;               // distinct, with recursion folded
};

struct type_list {
    VEC(struct type_stats) rows;
    int64_t time_ms; // when it was taken; the source leaves it alone
    struct map by_name;
    struct notes notes;
};

// Appends a type whose figures are all unknown. The pointer holds until the next is added.
struct type_stats *type_list_add(struct type_list *list, const char *name);
// Adds to the live figures of the type that this function has added under the name, or adds one now.
void type_list_add_live(struct type_list *list, const char *name, int64_t count, int64_t bytes);
void type_list_deinit(struct type_list *list);

struct backtrace_stats {
    const char *type;
    int64_t total_count, total_bytes;
    bool knows_live; // the next two are set
    int64_t live_count, live_bytes;
    double avg_age_gcs;
    frame_list frames; // innermost first
};

struct backtrace_list {
    VEC(struct backtrace_stats) rows;
    int64_t time_ms;
    struct map by_stack;
    struct notes notes;
};

// Copies the row, its frames and their text. It folds recursion, and adds to an equal row if there is one.
// A managed frame has a `function`, perhaps a `file`, `line` and `module`, and `script` false.
void backtrace_list_add(struct backtrace_list *list, const struct backtrace_stats *row);
// The same with the innermost `depth` frames, so that rows from a greater depth merge; 0 keeps the one to
// blame.
void backtrace_list_add_cut(struct backtrace_list *list, const struct backtrace_stats *row, unsigned depth);
// Sets `continued[i]` if another row of the same type starts with the frames of row i, and has more.
void backtrace_list_find_continued(const struct backtrace_list *list, bool *continued);
// Sets each type's `total_count`, `total_bytes`, `avg_age_gcs` and `backtraces` from its backtraces, adding
// the types that are missing; those have `live` as their live count and bytes: 0 or UNKNOWN.
void type_list_add_backtraces(struct type_list *types, const struct backtrace_list *backtraces, int64_t live);
void backtrace_list_deinit(struct backtrace_list *list);

enum heap_event_kind {
    HEAP_COLLECTION,
    HEAP_RESIZE
};

struct heap_event {
    enum heap_event_kind kind;
    int64_t time_ms;                       // since 1970
    char detail[32];                       // "minor", "major", "3 young"; or ""
    int64_t before_bytes, after_bytes;     // of a collection, in objects; of a resize, the heap's size
    int64_t before_objects, after_objects; // of a collection
    int64_t heap_bytes;                    // the heap's size at a collection
    int64_t live_bytes;                    // in objects at a resize
    double pause_ms;
};

// An event whose figures are all unknown.
struct heap_event heap_event_unknown(enum heap_event_kind kind, int64_t time_ms);

#define HISTORY_EVENTS_MAX 100000 // beyond it, the older half is forgotten

struct heap_history {
    VEC(struct heap_event) events; // oldest first
    uint64_t forgotten;            // events before those; with `events.count`, it only grows
};

struct heap_totals {
    int64_t heap_bytes;      // the heap's size: what the runtime has committed for objects
    int64_t used_bytes;      // of that, in objects, collected or not
    int64_t allocated_bytes; // ever, since counting began
    int64_t allocated_objects;
    int64_t collections, resizes;
    int64_t depth, sample_bytes; // what `bt` and `sample` have set, where the runtime follows them
};

struct heap_totals heap_totals_unknown(void);

// One line of `instances`, `object`, `referrers` or `roots`.
struct object_row {
    uint64_t id;       // the instance, referrer or step; for a field, the object it points to. 0 for none
    const char *type;  // of that object, or of the field
    const char *field; // the field; or the one through which a referrer or step points on. May be NULL
    const char *value; // a field's value, or a glimpse of an object: `42`, `"text"`, `null`. May be NULL
    int64_t size_bytes;
};

struct object_list {
    VEC(struct object_row) rows;
    const char *type; // for `fields`: the type of the object itself, or NULL
    uint64_t total;   // how many rows there are without the limit; 0 if all are here, or it is not known
    struct notes notes;
};

// Copies the row and its text.
void object_list_add(struct object_list *list, struct object_row row);
void object_list_deinit(struct object_list *list);

// The words `nostop` and `swapin`. Only the native source is given any.
struct walk_terms {
    bool never_stop, swap_in;
};

struct types_request {
    bool collect;         // `types gc`: collect first
    const char *language; // `types ruby`: a hint. Give every type all the same; the report picks the rows
    struct walk_terms terms;
};

struct object_request {
    const char *type; // for `instances`, as the user typed it; for `roots`, a type or holder, or NULL
    uint64_t id;      // for the rest
    size_t limit;     // give no more rows than this; it may be SIZE_MAX
    bool largest;     // for `instances`: if you cannot give all, give the largest
    struct walk_terms terms;
};

struct graph; // graph/graph.h

struct graph_request {
    bool for_holders; // else it is to explain one object, and the native heap is stopped for it
    uint64_t object;  // that object
    size_t referrers; // for `referrers`: how many it lists; else 0
    struct walk_terms terms;
    struct notes *notes; // for what the source has to say
    // Call it once, with the finished graph, and give its result. Its error is ready for the user.
    bool (*use)(struct graph *graph, const struct graph_request *request, struct error *err);
    void *context; // for `use`
};

enum heap_control {
    HEAP_SET_DEPTH,
    HEAP_SET_SAMPLING,
    HEAP_DEFAULT_SAMPLING, // for `sample auto`
    HEAP_RESET
};

enum heap_part {
    HEAP_TYPES = 1 << 0,
    HEAP_BACKTRACES = 1 << 1
};

struct modules;
struct target;

typedef bool object_lister(struct target *target, const struct object_request *request,
                           struct object_list *list, struct error *err);

// Any member but `name` may be NULL. Lists arrive empty, and the caller frees them, also after a failure.
// Keep your state in target_slot().
struct object_source {
    const char *name;         // in messages: "the JVM"
    const char *languages;    // words that `types` takes to show only some types, separated by spaces
    const char *hidden_leaks; // for `leaks`: a kind of leak that no scan can see, and what shows it
    // Whether it knows this build, and that has started; if not, reports are of the native heap. It is quick.
    bool (*can_read)(struct modules *modules);

    // At the attach, at each tick and before a report, also after the process has ended. It must be quick,
    // and stop nothing. Changes the totals that it knows, and appends the events that are new.
    void (*poll)(struct target *target, struct heap_totals *totals, struct heap_history *history);
    // The parts (`enum heap_part`) that it can give now from counters alone, without a walk or a pause.
    // Those are renewed at each tick, and are asked for even after the process has ended.
    unsigned (*counted)(struct target *target);
    // Before `history` is shown: may start what `poll` needs, add notes, or fail with the reason.
    bool (*prepare_history)(struct target *target, struct notes *notes, struct error *err);

    // The rest is called only when the user asks, while the process runs.
    bool (*types)(struct target *target, const struct types_request *request, struct type_list *list,
                  struct error *err);
    bool (*backtraces)(struct target *target, struct backtrace_list *list, struct error *err);
    // Reads the whole heap into a graph, for `request->use`.
    bool (*read_graph)(struct target *target, const struct graph_request *request, struct error *err);
    bool reads_running; // `read_graph` for holders stops nothing
    object_lister *fields;
    // Where these are NULL, the graph gives the answer.
    object_lister *instances;
    object_lister *referrers;
    object_lister *roots; // one path: the root first, the object itself last
    // `bt`, `sample` and `reset`, beside the native agent's. Succeed, doing nothing, if it does not apply.
    bool (*control)(struct target *target, enum heap_control control, uint64_t value, struct error *err);
};
