#include "unit.h"

#include "arch/aarch64/liveness.h"
#include "arch/loads.h"
#include "arch/patch.h"
#include "base/page.h"
#include "memory/live.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The assembler's encodings, as data.
#define CODE(text)                                                            \
    ({                                                                        \
        const uint8_t *start;                                                 \
        __asm__(".pushsection .rodata\n.balign 4\n9: " text                   \
                "\n.skip 128\n.popsection\nadrp %0, 9b\nadd %0, %0, :lo12:9b" \
                : "=r"(start));                                               \
        start;                                                                \
    })
#define CODE_BYTES 64
#define TRAMPOLINE 2048

static long add_hundred(long number, long b, long c, long d, long (**original)(long))
{
    (void)b, (void)c, (void)d;
    return (*original)(number) + 100;
}

// Hooks a function for real, and calls it with 0 and with 1.
static const char *hook(const uint8_t *bytes, long results[2])
{
    static struct error err;
    uint8_t *page =
        mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct function_code function = {
        .address = (uint64_t)page, .bytes = bytes, .size = CODE_BYTES, .available = CODE_BYTES};
    struct code code = {.bytes = page + TRAMPOLINE, .capacity = 256, .address = (uint64_t)page + TRAMPOLINE};
    struct patch patch;
    uint64_t stub =
        emit_hook_stub(&code, &function, (uint64_t)&patch.trampoline, (uint64_t)add_hundred, false);
    bool moved = relocate_entry(&function, stub, &code, &patch, &err);
    memcpy(page, bytes, CODE_BYTES);
    if (moved)
        memcpy((void *)patch.address, patch.jump, PATCH_BYTES);
    __builtin___clear_cache((char *)page, (char *)page + page_bytes());
    for (long i = 0; moved && i < 2; i++)
        results[i] = ((long (*)(long))page)(i)-100;
    munmap(page, page_bytes());
    return moved ? "" : err.cause;
}

static void check(const uint8_t *bytes, long for_zero, long for_one)
{
    long results[2] = {0};
    assert_string_equal(hook(bytes, results), "");
    assert_int_equal(results[0], for_zero);
    assert_int_equal(results[1], for_one);
}

TEST(a_displaced_instruction_does_the_same)
{
    check(CODE("cbz x0, 1f; mov x0, #7; ret; 1: mov x0, #9; ret"), 9, 7);
    check(CODE("tbnz x0, #0, 1f; mov x0, #7; ret; 1: mov x0, #9; ret"), 7, 9);
    check(CODE("b 1f; brk #0; 1: add x0, x0, #3; ret"), 3, 4);
    check(CODE("ldr x0, 1f; ret; 1: .quad 0x123456789"), 0x123456789, 0x123456789);
    check(CODE("adr x1, 1f; ldr w0, [x1, x0, lsl #2]; ret; 1: .word 5, 6"), 5, 6);
    check(CODE(".inst 0x90000001; add x1, x1, #16; ldr w0, [x1, x0, lsl #2]; ret; .word 5, 6"), 5, 6); // adrp
    check(CODE("hint #34; add x0, x0, #1; ret"), 1, 2); // bti c
    check(CODE("hint #25; stp x29, x30, [sp, #-16]!; add x0, x0, #2; ldp x29, x30, [sp], #16; hint #29; ret"),
          2, 3); // signed
}

TEST(entries_that_cannot_be_moved_are_refused)
{
    long results[2];
    assert_non_null(strstr(hook(CODE("1: subs x0, x0, #1; b.gt 1b; ret"), results), "leads back"));
    assert_non_null(strstr(hook(CODE("hint #34; 1: subs x0, x0, #1; b.gt 1b; ret"), results), "leads back"));
    assert_non_null(strstr(hook(CODE("brk #0; ret"), results), "breakpoint"));
    assert_non_null(strstr(hook(CODE("blr x1; ret"), results), "call"));
}

static uint32_t dead(const uint8_t *code, const uint8_t *link, bool is_compiled)
{
    struct process self;
    scoped_memory struct memory memory = {0};
    assert_true(process_open(&self, getpid(), ERROR_LOGGED) &&
                memory_open(&memory, &self, O_RDONLY, ERROR_LOGGED));
    uint32_t found = dead_registers(&memory, (uint64_t)code, (uint64_t)link, is_compiled);
    process_close(&self);
    return found;
}

TEST(a_register_is_dead_only_if_every_way_overwrites_it_first)
{
    assert_int_equal(dead(CODE("mov x9, #1; add x10, x10, #1; br x1"), NULL, false), 1U << 9);
    assert_int_equal(dead(CODE("str x9, [sp]; mov x9, #1; br x1"), NULL, false), 0);
    assert_int_equal(
        dead(CODE("cbz x0, 1f; mov x9, #1; mov x11, #1; br x1; 1: mov x9, #2; br x1"), NULL, false), 1U << 9);
    assert_int_equal(dead(CODE("1: subs x0, x0, #1; b.ne 1b; bl 2f; 2:"), NULL, false), 1U << 30);
    assert_int_equal(dead(CODE("b 2f; 1: svc #0; 2: mov x9, #0; cbnz x0, 1b; mov x8, #0; mov x10, #0; br x1"),
                          NULL, false),
                     3U << 9);
    assert_int_equal(dead(CODE("svc #0; mov x8, #0; mov x19, x0; br x1"), NULL, false), 1U << 19);
    assert_int_equal(dead(CODE("ret"), CODE("mov x20, x0; br x1"), false), 1U << 20);
    assert_int_equal(dead(CODE("ret"), CODE("ldp x29, x30, [sp, #-8]; ret"), false), 1U << 29);
    assert_int_equal(dead(CODE("ret"), CODE("ldur x29, [sp, #-8]; ldr x30, [sp], #16; ret"), false),
                     1U << 29);
    assert_int_equal(dead(CODE("ret"), CODE("ldp x29, x30, [sp], #16; ret"), false), 0);
    assert_int_equal(dead(CODE("ret"), NULL, true), 3U << 16);
    assert_int_equal(dead(CODE("mov x0, x17; ret"), NULL, true), 1U << 16 | 1);
}

TEST(an_address_is_put_together_from_two_instructions)
{
    const uint8_t *code =
        CODE(".inst 0xb0000001; mov x2, #3; ldr x3, [x1, #8]; add x0, x1, #0x123"); // adrp, a page on
    assert_int_equal(instruction_variable(code, 0x5010), 0x6008);
    assert_int_equal(instruction_address_taken(code, 0x5010), 0x6123);
    assert_int_equal(instruction_address_taken(CODE(".inst 0xb0000001; mov x1, x5; add x0, x1, #1"), 0x5010),
                     0);
}

#define LOADS(text) code_loads_number((const char *)CODE(text), CODE_BYTES, 0xc020aa00)

TEST(a_number_is_put_together_from_two_instructions)
{
    assert_true(LOADS("mov x1, #0xaa00; add x2, sp, #8; movk x1, #0xc020, lsl #16"));
    assert_true(LOADS("mov w5, #0xaa00; movk w5, #0xc020, lsl #16"));
    assert_true(LOADS("mov x1, #-0x5600; movk x1, #0xc020, lsl #16"));
    assert_false(LOADS("mov x1, #0xaa00; movk x2, #0xc020, lsl #16"));
    assert_false(LOADS("mov x1, #0x660b; movk x1, #0xc020, lsl #16"));
    assert_false(LOADS("mov x19, x0; .inst 0x9101c020")); // which hold its four bytes
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_displaced_instruction_does_the_same),
        cmocka_unit_test(entries_that_cannot_be_moved_are_refused),
        cmocka_unit_test(a_register_is_dead_only_if_every_way_overwrites_it_first),
        cmocka_unit_test(an_address_is_put_together_from_two_instructions),
        cmocka_unit_test(a_number_is_put_together_from_two_instructions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
