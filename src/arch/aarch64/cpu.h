// See arch/cpu.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CPU_NAME "64-bit Arm"
#define CPU_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define CPU_ELF_MACHINE EM_AARCH64
#define CPU_CLOCK_FUNCTION "__kernel_clock_gettime"
#define ADDRESS_BITS 48
#define PAGE_BYTES_MAX 65536UL
#define RED_ZONE_BYTES 0UL
#define CPU_STACK_ALIGN 16
#define CPU_FRAME_POINTER 29
#define CPU_STACK_POINTER 31
#define CPU_RETURN_COLUMN 30
#define CPU_HAS_LINK_REGISTER 1
#define CPU_TLS_IS_ABOVE 1
#define CPU_REWINDS_BEFORE_STOP 1
#define CPU_CALLS_RETURN_BY_STUB 1
#define SYSCALL_BYTES 4
#define STUB_BYTES 192
#define STUB_SCRATCH_BYTES 28
#define RESUME_BYTES 192
#define PATCH_BYTES 4
#define PATCH_STEPS 1
#define PATCH_REACH_BYTES (128ULL << 20)
#define CODE_MATCH_BYTES 128

#define SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4" // mov x8, #139; svc #0
enum {
    SIGNAL_FRAME_BP = 544,
    SIGNAL_FRAME_LINK = 552,
    SIGNAL_FRAME_SP = 560,
    SIGNAL_FRAME_IP = 568
};

#define CPU_INLINE static inline __attribute__((always_inline))

CPU_INLINE long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

CPU_INLINE uint64_t cpu_thread_register(void)
{
    uint64_t pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

CPU_INLINE uint64_t cpu_thread_pointer(void)
{
    return cpu_thread_register();
}

CPU_INLINE void cpu_relax(void)
{
    __asm__ volatile("yield");
}

CPU_INLINE void cpu_announce(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

// `xpaclri`, which does nothing where pointers are not signed.
CPU_INLINE uint64_t cpu_return_address(uint64_t saved)
{
    register uint64_t link __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(link));
    return link;
}

// Volatile, or the loops become calls to the functions that they implement.
CPU_INLINE void cpu_copy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
}

CPU_INLINE void cpu_fill(void *to, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile uint8_t *)to)[i] = (uint8_t)byte;
}

static inline uint64_t cpu_program_tls(uint64_t thread_pointer, uint64_t size, uint64_t alignment)
{
    (void)size;
    return thread_pointer + ((16 + alignment - 1) & -alignment);
}

// The descriptor ends at the thread pointer. Its size depends on the version of libc.
static inline bool cpu_is_descriptor_of(uint64_t descriptor, uint64_t thread_pointer)
{
    return thread_pointer - descriptor < 4096;
}
