// The names in a recording: frames, stacks, types and backtraces, each written once.
#pragma once

#include "runtime/objects.h"
#include "store/sql.h"

// Zero-initialise before use.
struct name_writer {
    struct map frames, stacks, types, backtraces; // hash to id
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
};

// False if a row refers to one that is missing. Call names_deinit() even on failure.
bool names_read(struct names *names, struct sql *sql);
void names_deinit(struct names *names);
