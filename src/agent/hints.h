// Hints to the compiler, for the agent and the script readers.
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
// Keeps a pointer in a register, where the compiler would work it out again for each use.
#define COMPUTE_ONCE(pointer) __asm__("" : "+r"(pointer))
