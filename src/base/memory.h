// Allocation that cannot fail (it aborts, which no target notices), and clean-up at the end of a scope.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h> // MIN and MAX

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

// `unit` is a power of two.
static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}

// -1, 0 or 1, for qsort.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// libiberty calls the first two, and would bring its own of all these if we lacked them.
void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *xvasprintf(const char *format, va_list args) __attribute__((format(printf, 1, 0), returns_nonnull));

void cleanup_free(void *pointer_to_pointer);
void cleanup_close(const int *fd);
void cleanup_fclose(FILE **file);

#define SCOPED(deinit) __attribute__((cleanup(deinit), unused))
#define scoped_free SCOPED(cleanup_free)
#define scoped_close SCOPED(cleanup_close)
#define scoped_fclose SCOPED(cleanup_fclose)

// Moves a pointer out of a scoped variable.
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })
