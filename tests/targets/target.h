// What the test programs share. Each says "ready", then answers every line on its standard input with one
// line, and exits with 0 at the end of the input. None of this allocates.
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif

// Any surprise is fatal, so that harm shows in the exit status.
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void fail(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "%s:%d: %s is false (errno %d)\n", file, line, condition, errno);
    _exit(99);
}

__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...)
{
    char line[512];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(line, sizeof line - 1, format, args);
    va_end(args);
    line[length++] = '\n';
    CHECK(write(STDOUT_FILENO, line, (size_t)length) == length);
}

// Lets any process of this user trace us, which Yama's default would forbid.
static inline void allow_tracing(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static inline void ready(void)
{
    allow_tracing();
    say("ready");
}

// NULL at the end of the input.
static inline const char *next_command(void)
{
    static char line[512];
    for (size_t length = 0; length < sizeof line; length++) {
        ssize_t got = read(STDIN_FILENO, &line[length], 1);
        CHECK(got >= 0);
        if (!got)
            return NULL;
        if (line[length] == '\n') {
            line[length] = '\0';
            return line;
        }
    }
    fail(__FILE__, __LINE__, "the command is short");
}

static inline bool is(const char *command, const char *word)
{
    return strcmp(command, word) == 0;
}

// Keeps the compiler from reasoning a block away.
static inline void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}
