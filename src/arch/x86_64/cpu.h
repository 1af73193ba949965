// See arch/cpu.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CPU_NAME "64-bit x86"
#define CPU_AUDIT_ARCH AUDIT_ARCH_X86_64 // by which a seccomp filter knows it
#define CPU_ELF_MACHINE EM_X86_64
#define CPU_CLOCK_FUNCTION "__vdso_clock_gettime"
#define ADDRESS_BITS 47 // that the kernel hands out unless it is asked for more
#define PAGE_BYTES_MAX 4096UL
#define RED_ZONE_BYTES 128UL // below the stack pointer, where a function may keep data
#define CPU_STACK_ALIGN 8    // without which the stack cannot be used
#define CPU_FRAME_POINTER 6  // these three by their DWARF numbers
#define CPU_STACK_POINTER 7
#define CPU_RETURN_COLUMN 16
#define CPU_HAS_LINK_REGISTER 0 // else a call pushes its return address
#define CPU_TLS_IS_ABOVE \
    0 // the thread pointer; else that is the address of the thread's descriptor, above the TLS
#define CPU_REWINDS_BEFORE_STOP 0  // the kernel has decided about an interrupted call before a tracer can
#define CPU_CALLS_RETURN_BY_STUB 0 // with no tracer, a remote call goes home through the system call stub
#define SYSCALL_BYTES 2            // the instruction
#define STUB_BYTES 192             // the room for the system call stub
#define STUB_SCRATCH_BYTES 20      // of that: for a memfd's name, or for the code that clones
#define RESUME_BYTES 192           // the room for the stub that finishes a transfer
#define PATCH_BYTES 5              // the jump at a function's entry
#define PATCH_STEPS 5              // the most instructions that it displaces
#define PATCH_REACH_BYTES (2ULL << 30)
#define CODE_MATCH_BYTES 7 // that arch/loads.h looks at to match an instruction

// What a signal handler returns to, and where the interrupted registers then are, from the stack pointer.
#define SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" // mov $15, %rax; syscall
enum {
    SIGNAL_FRAME_BP = 120,
    SIGNAL_FRAME_LINK = 0,
    SIGNAL_FRAME_SP = 160,
    SIGNAL_FRAME_IP = 168
};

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

// Between a store that tells other threads what this one is about to read, and those reads. A fence would
// cost much here, and the store arrives within a known time, which the other side waits out.
CPU_INLINE void cpu_announce(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// From a word on the stack, which may be signed.
CPU_INLINE uint64_t cpu_return_address(uint64_t saved)
{
    return saved;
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

// For a pthread_t, or the address that heap/stacks.h knows a thread's descriptor by.
static inline bool cpu_is_descriptor_of(uint64_t descriptor, uint64_t thread_pointer)
{
    return descriptor == thread_pointer;
}
