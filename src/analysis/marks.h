// Marks: a target's figures at a moment that the user named, to compare with later.
#pragma once

#include "analysis/holders/list.h"
#include "inspection/target.h"
#include "runtime/objects.h"

#define MARKS_MAX 64 // for each target; beyond that the oldest goes
#define MARK_NAME_MAX 32

struct mark {
    char name[MARK_NAME_MAX + 1]; // "" for the one without a name
    uint64_t serial;              // rises with each mark that is added
    int64_t time_ms;
    bool foreign; // of another process: its sites' ids mean nothing here
    bool counted, has_sites;
    struct stats stats; // its stacks last as long as the target that it was taken of
    bool has_types;
    struct type_list types;
    bool has_holders;
    struct holder_list holders;
};

typedef VEC(struct mark) mark_list;

// "" or a letter followed by letters, digits, `-`, `_` and `.`.
bool mark_name_is_valid(const char *name);
// Copies the snapshot and the latest types and holders.
struct mark mark_take(struct target *target, const char *name);
void mark_deinit(struct mark *mark);

// Takes the mark over, in place of any of the same name.
void marks_add(struct target *target, struct mark mark);
// The oldest first.
const mark_list *marks_of(struct target *target);
// In any case; NULL if there is none.
const struct mark *marks_find(struct target *target, const char *name);

// The name of every mark so far, separated by spaces, for a command's `names`.
extern char mark_names[];
