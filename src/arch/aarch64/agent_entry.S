// The table of handlers, and the handler that keeps every register.

    .section .exports, "ax"
exports: // struct agent_exports, in the order of enum handler
    .irp handler, malloc, alloc, output, new, realloc, resize, free, saving, table_malloc, table_realloc, table_free, string, new_realloc
    .long handle_\handler - exports
    .endr
    .long waiting - exports, waiting_end - exports

// A compiler that can see a function's body may count on the registers that it leaves alone, so for
// functions outside the allocator we keep all but the two that any call may overwrite; the agent uses no
// vector register. The hook is in x17. The stack becomes a `struct call`, over the other registers;
// saving_before() says what comes next.

#define CALL 88 // where `struct call` starts
#define RESULT (CALL + 56)
#define ORIGINAL (CALL + 176)
#define FRAME (ORIGINAL + 24)
#define REQUEST (CALL + 80)
#define WAIT (CALL + 144)
#define SAVING_WAIT 2

.macro save
    stp x6, x7, [sp]
    stp x8, x9, [sp, #16]
    stp x10, x11, [sp, #32]
    stp x12, x13, [sp, #48]
    stp x14, x15, [sp, #64]
    stp x29, x0, [sp, #CALL]
    stp x1, x2, [sp, #CALL + 16]
    stp x3, x4, [sp, #CALL + 32]
    stp x5, x0, [sp, #RESULT - 8]
    add x0, sp, #CALL
.endm

.macro restore
    ldp x6, x7, [sp]
    ldp x8, x9, [sp, #16]
    ldp x10, x11, [sp, #32]
    ldp x12, x13, [sp, #48]
    ldp x14, x15, [sp, #64]
    ldp x0, x1, [sp, #CALL + 8]
    ldp x2, x3, [sp, #CALL + 24]
    ldp x4, x5, [sp, #CALL + 40]
    ldr x30, [sp, #FRAME - 8]
.endm

    .text
handle_saving:
    .cfi_startproc // so that `cow` finds the caller of a function that runs under us
    sub sp, sp, #FRAME
    .cfi_def_cfa_offset FRAME
    stp x17, x30, [sp, #FRAME - 16]
    .cfi_offset x30, -8
    save
    bl saving_before
    cmp w0, #SAVING_WAIT
    b.eq waiting
2:  and w17, w0, #1
    restore
    ldr x16, [sp, #ORIGINAL]
    cbnz w17, 1f
    add sp, sp, #FRAME
    br x16
1:  blr x16
    save
    bl saving_after
    restore
    add sp, sp, #FRAME
    ret

// The registers that a function must keep are the caller's here: see arch/saved_call.h.
waiting:
    ldr w2, [sp, #WAIT]
    cbz w2, 1f
    add x0, sp, #WAIT
    mov x1, #128 // FUTEX_WAIT_PRIVATE
    add x3, sp, #WAIT + 8
    mov x8, #98 // futex
    svc #0
1:  ldr x0, [sp, #REQUEST]
    ldr w0, [x0]
    cbz w0, waiting_end
    ldr w0, [sp, #WAIT + 4]
    subs w0, w0, #1
    str w0, [sp, #WAIT + 4]
    b.ne waiting
waiting_end:
    b 2b
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
