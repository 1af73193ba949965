// Where Perl keeps things. The reader shares this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_LINE UINT32_MAX

enum {
    PHASE_DESTRUCT = 6,
    CONTEXT_KIND_MASK = 15,
    CONTEXT_IS_TRY = 0x80, // of an eval
};

// What the reader needs of one version.
struct perl_layout {
    uint16_t version, interpreter_bytes; // options that move a field also change the size
    uint16_t interpreter_statement, interpreter_stack, interpreter_phase;
    uint16_t statement_line, statement_file;
    uint16_t stack_contexts, stack_previous, stack_top, stack_limit;
    uint16_t context_bytes, context_statement, context_sub;
    uint16_t sub_name, sub_flags, glob_name;
    uint16_t sub_context, format_context, eval_context, named_flag;
};

// When Perl grows a stack of contexts by half, it sets the limit first, and points to the old block until
// realloc has returned.
static inline bool perl_stack_is_sound(int32_t top, int32_t limit)
{
    return top <= limit && limit != (int64_t)top * 3 / 2;
}

// Whether a call, a format or an eval has made the context that begins with `flags`.
static inline bool perl_context_is_call(const struct perl_layout *layout, uint64_t flags)
{
    uint64_t kind = flags & CONTEXT_KIND_MASK;
    return kind == layout->sub_context || kind == layout->format_context ||
           (kind == layout->eval_context && !(flags & CONTEXT_IS_TRY));
}

struct perl_facts {
    struct perl_layout layout;
    uint64_t first_interpreter, thread_key; // variables
    uint64_t get_specific;                  // pthread_getspecific
};
