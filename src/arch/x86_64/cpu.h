// See arch/cpu.h.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CPU_NAME "64-bit x86"
#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64 // by which a seccomp filter knows it
#define CPU_ELF_MACHINE EM_X86_64
#define ADDRESS_BITS 47 // that the kernel hands out unless it is asked for more
#define PAGE_BYTES_MAX 4096UL
#define RED_ZONE_BYTES 128UL // below the stack pointer, where a function may keep data
#define CPU_FRAME_POINTER 6  // by its DWARF number
#define SYSCALL_BYTES 2      // the instruction
#define STUB_BYTES 192       // the room for the system call stub
#define RESUME_BYTES 112     // and for the one that finishes a transfer
#define PATCH_BYTES 5        // the jump at a function's entry
#define PATCH_STEPS 5        // the most instructions that it displaces
#define PATCH_REACH_BYTES (2ULL << 30)

#define CPU_INLINE static inline __attribute__((always_inline))

CPU_INLINE long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

// The quickest way, for a thread that is known to have TLS. It faults in any other.
CPU_INLINE uint64_t cpu_thread_pointer(void)
{
    uint64_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

// For any thread, if cpu_shows_thread_pointer(). 0 for one that has none.
CPU_INLINE uint64_t cpu_thread_register(void)
{
    uint64_t pointer;
    __asm__ volatile("rdfsbase %0" : "=r"(pointer));
    return pointer;
}

// One turn of a loop that waits for another thread.
CPU_INLINE void cpu_relax(void)
{
    __builtin_ia32_pause();
}

// These two use no vector register.
CPU_INLINE void cpu_copy(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

CPU_INLINE void cpu_fill(void *to, int byte, size_t size)
{
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

// Where the program's own thread-locals start, given the size and alignment of its TLS segment.
static inline uint64_t cpu_program_tls(uint64_t thread_pointer, uint64_t size, uint64_t alignment)
{
    return thread_pointer - ((size + alignment - 1) & -alignment);
}
