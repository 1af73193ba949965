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

// A system call that no hook on libc sees, and that sets no errno.
static inline __attribute__((always_inline)) long bare_syscall(long number, long a, long b, long c, long d,
                                                               long e, long f)
{
#ifdef __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#endif
}

// So that no stale address stays in a register that a call need not keep.
static inline void scrub_registers(void)
{
#ifdef __aarch64__
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; movi "
                     "v\\n\\().2d, #0; .endr\n"
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\\n, #0; .endr" ::
                         : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
                           "x13", "x14", "x15", "x16", "x17", "x18", "memory");
#else
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pxor %%xmm\\n, %%xmm\\n; .endr\n"
                     ".irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11; xor %%\\r, %%\\r; .endr" ::
                         : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
#endif
}
