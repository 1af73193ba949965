// The table of handlers, and the handler that keeps every register.

    .section .exports, "ax"
exports: // struct agent_exports, in the order of enum handler
    .irp handler, malloc, alloc, output, new, realloc, resize, free, saving, table_malloc, table_realloc, table_free, string, new_realloc
    .long handle_\handler - exports
    .endr
    .long waiting - exports, waiting_end - exports

// A compiler that can see a function's body may count on the registers that it leaves alone, so for
// functions outside the allocator we keep them all. The stub has pushed the hook. The stack becomes a
// `struct call`; saving_before() says what comes next.

.macro save
    .irp reg, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi
    push %\reg
    .endr
    push %rbp
    mov %rsp, %rbp
    sub $256, %rsp
    and $-16, %rsp
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps %xmm\n, 16 * \n(%rsp)
    .endr
.endm

.macro restore
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps 16 * \n(%rsp), %xmm\n
    .endr
    leave
    .irp reg, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
    pop %\reg
    .endr
.endm

#define NOTES 104 // struct call's `notes` and `original`
#define REQUEST 80 // where its `notes.args[0]` is
#define WAIT 144 // and `notes.wait`
#define SAVING_WAIT 2

    .text
handle_saving:
    sub $NOTES, %rsp
    save
    mov %rbp, %rdi
    call saving_before
    cmp $SAVING_WAIT, %eax
    je waiting
2:  test %eax, %eax
    restore // keeps the flags
    jnz 1f
    add $NOTES + 8, %rsp
    jmp *-16(%rsp) // `original`, in the red zone
1:  sub $8, %rsp // the ABI's alignment
    .cfi_startproc // so that `cow` finds the caller of a function that runs under us
    .cfi_def_cfa_offset 8 + NOTES + 16
    call *NOTES(%rsp)
    .cfi_endproc
    add $8, %rsp
    save
    mov %rbp, %rdi
    call saving_after
    restore
    add $NOTES + 8, %rsp
    ret

// The registers that a function must keep are the caller's here, but for rbp: see arch/saved_call.h.
waiting:
    mov WAIT(%rbp), %edx
    test %edx, %edx
    jz 1f
    mov $202, %eax // futex
    lea WAIT(%rbp), %rdi
    mov $128, %esi // FUTEX_WAIT_PRIVATE
    lea WAIT + 8(%rbp), %r10
    syscall
1:  mov REQUEST(%rbp), %rax
    cmpl $0, (%rax)
    je waiting_end
    decl WAIT + 4(%rbp)
    jnz waiting
waiting_end:
    xor %eax, %eax
    jmp 2b

    .section .note.GNU-stack, "", @progbits
