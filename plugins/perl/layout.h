// Where Perl keeps things. The reader shares this header.
#pragma once

#include <stdint.h>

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

struct perl_facts {
    struct perl_layout layout;
    uint64_t first_interpreter, thread_key; // variables
    uint64_t get_specific;                  // pthread_getspecific
};
