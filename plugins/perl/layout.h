// Where Perl keeps what a walk over its frames needs. The reader shares this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_LINE UINT32_MAX

// The same in every version and build. scripts/runtime-layout checks each against Perl's headers.
enum {
    STATEMENT_LINE = 36,
    STATEMENT_FILE = 48, // its text with threads; else a glob, whose name is FILE_GLOB_PREFIX bytes longer
    FILE_GLOB_PREFIX = 2,
    STACK_CONTEXTS = 8,
    STACK_PREVIOUS = 16,
    STACK_TOP = 32,
    STACK_LIMIT = 36,
    CONTEXT_STATEMENT = 16,
    CONTEXT_KIND_MASK = 15,
    CONTEXT_OF_SUB = 9,
    CONTEXT_OF_FORMAT = 10,
    CONTEXT_OF_EVAL = 11,
    CONTEXT_IS_TRY = 0x80, // of an eval
};

// How far the start of Perl's run loop can be above a call to malloc.
#define NATIVE_STACK_BYTES_MAX (64ULL << 20)

// The places of an interpreter's variables, as offsets from it. Without threads they are globals, and these
// count from the address of one of them, modulo 2^64.
struct perl_places {
    uint64_t statement, stack, main_package;
    uint64_t arenas, saved, saved_count, temporaries, last_temporary;
};

struct perl_facts {
    struct perl_places at;
    uint16_t context_bytes, context_sub;
    // With threads: two variables, and pthread_getspecific.
    uint64_t first_interpreter, thread_key, get_specific;
    // Without: what `at` counts from, PL_top_env, and glibc's __libc_single_threaded or 0.
    uint64_t globals, jump_buffer, single_threaded;
};

// When Perl grows a stack of contexts by half, it sets the limit first, and points to the old block until
// realloc has returned.
static inline bool perl_stack_is_sound(int32_t top, int32_t limit)
{
    return top <= limit && limit != (int64_t)top * 3 / 2;
}

// Whether a call, a format or an eval has made the context that begins with `flags`.
static inline bool perl_context_is_call(uint64_t flags)
{
    uint64_t kind = flags & CONTEXT_KIND_MASK;
    return kind == CONTEXT_OF_SUB || kind == CONTEXT_OF_FORMAT ||
           (kind == CONTEXT_OF_EVAL && !(flags & CONTEXT_IS_TRY));
}

// A Perl without threads does not record which thread runs it, but its innermost jump buffer lies on that
// thread's stack. Every stack except the main thread's ends at its thread pointer.
static inline bool perl_runs_on(uint64_t jump_buffer, uint64_t stack_pointer, uint64_t thread_pointer)
{
    uint64_t distance = jump_buffer - stack_pointer;
    return distance < NATIVE_STACK_BYTES_MAX && distance < thread_pointer - stack_pointer;
}
