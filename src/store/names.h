// The names in a recording: frames, stacks, types and backtraces, each written once.
#pragma once

#include "base/id_map.h"
#include "runtime/objects.h"
#include "store/sql.h"
#include "symbols/late_names.h"

// Zero-initialise before use.
struct name_writer {
    struct id_map frames, stacks, types, backtraces;
};

// Each gives the id of its row, which it writes if it is new.
int64_t names_write_stack(struct name_writer *writer, struct sql *sql, const frame_list *frames,
                          const char *location);
// A runtime may have several types of one name: `occurrence` counts those before this one.
int64_t names_write_type(struct name_writer *writer, struct sql *sql, const struct type_stats *type,
                         uint64_t occurrence);
int64_t names_write_backtrace(struct name_writer *writer, struct sql *sql,
                              const struct backtrace_stats *backtrace);
void name_writer_deinit(struct name_writer *writer);

struct named_type {
    const char *name, *language;
};

struct named_backtrace {
    const char *type;
    struct stack *stack;
};

// By id.
struct names {
    struct map frames;     // struct frame
    struct map stacks;     // struct stack
    struct map types;      // struct named_type
    struct map backtraces; // struct named_backtrace
    struct notes text;
    struct late_names late;
    struct map old_locations; // by the address of a stack that has got new names
};

// False if a row refers to one that is missing. Call names_deinit() even on failure.
bool names_read(struct names *names, struct sql *sql);
// Gives the frames of stripped programs and libraries their names, as far as debug files can be found now.
void names_complete(struct names *names);
// `location` as it reads now, if it is the one that `stack` was recorded with. Either may be NULL.
const char *names_renew_location(const struct names *names, struct stack *stack, const char *location);
void names_deinit(struct names *names);
