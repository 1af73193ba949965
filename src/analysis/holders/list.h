// Who holds a heap's memory, as plain data: a tree of rows, with names and figures but nothing of the
// contents.
#pragma once

#include "base/text.h"
#include "runtime/objects.h"

#define NO_HOLDER UINT32_MAX
#define HOLDER_CONTENTS 3
#define HOLDER_SITES 3
#define HOLDER_DEPTH_MAX 6 // of the rows inside a holder
#define REST_PREFIX "rest of "

enum holder_kind {
    HOLDER_NAMED,       // a variable, a member, a thread, or several of one kind
    HOLDER_REST,        // what such a holder keeps beside the members that have rows of their own
    HOLDER_SHARED,      // what would be freed only with several holders
    HOLDER_UNREACHABLE, // no root that we saw leads to it
    HOLDER_OTHER,       // the holders that are too small for a row
    HOLDER_TYPE,        // inside a holder: its objects of one type, and what they keep
    HOLDER_KINDS
};

extern const char *const holder_kind_names[HOLDER_KINDS];

struct holder_content {
    const char *type; // NULL in an unused element
    int64_t count, bytes;
};

// Where blocks were allocated, of those that the agent saw.
struct holder_site {
    const char *location; // NULL in an unused element
    uint32_t site;
    int64_t bytes;
};

struct holder {
    uint64_t id;     // from its name and its parents', so it holds from one reading to the next
    uint32_t parent; // an earlier row, or NO_HOLDER
    enum holder_kind kind;
    const char *name;
    const char *type, *path; // either may be NULL
    int64_t retained_bytes, retained_count;
    int64_t guessed_bytes; // of those, what only words that may be stale lead to; or UNKNOWN
    uint64_t example;      // the ID of its object that retains most; 0 for none
    struct holder_content contents[HOLDER_CONTENTS]; // the largest first
    struct holder_site sites[HOLDER_SITES];          // the same
};

// Each row is followed by those inside it. The rows with no parent add up to `total_bytes`. Those of one
// parent add up to at most its bytes.
struct holder_list {
    VEC(struct holder) rows;
    int64_t total_bytes;
    int64_t time_ms;
    struct notes notes;
};

// A holder's id is odd and has 28 bits, so it is neither an object's address nor a small number.
static inline uint64_t holder_id(uint64_t hash)
{
    return (hash & 0xfffffff) | 0x8000001;
}

// The index of the first row with this name, or NO_HOLDER. A row with no parent comes first. Where a holder
// was divided, its name means its largest part. The other names are offered to `nearest`.
uint32_t holder_list_named(const struct holder_list *list, const char *name, struct nearest *nearest);
// The index of the row with this id, or NO_HOLDER.
uint32_t holder_list_find(const struct holder_list *list, uint64_t id);
// The index after the row and all those inside it.
uint32_t holder_list_end(const struct holder_list *list, uint32_t row);
// Appends a copy of the row and its text.
void holder_list_add(struct holder_list *list, struct holder row);
// Fills `copy` with the rows and the doubts, but not the notes' lines.
void holder_list_copy(struct holder_list *copy, const struct holder_list *holders);
// A new string: "508,211 Session (301M), 12 text:64 (1.2K)". NULL if the contents are unknown.
char *holder_describe_contents(const struct holder *holder);
void holder_list_deinit(struct holder_list *list);
