#include "unit.h"

#include "arch/patch.h"
#include "base/page.h"
#include "inject/seccomp.h"

#include <string.h>
#include <sys/mman.h>

#define BYTES(...) (const uint8_t[32]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

// Patches a function for real, and calls it through its trampoline with 0 and with 1.
static const char *relocate(const uint8_t *bytes, size_t size, int results[2])
{
    static struct error err;
    uint8_t *page =
        mmap(NULL, PAGE_BYTES_MIN, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct function_code function = {
        .address = (uint64_t)page, .bytes = bytes, .size = size, .available = 32};
    struct code trampoline = {.bytes = page + 2048, .capacity = 128, .address = (uint64_t)page + 2048};
    struct patch patch;
    bool moved = relocate_entry(&function, 0, &trampoline, &patch, &err);
    memcpy(page, bytes, 32);
    memset(page, 0xcc, PATCH_BYTES);
    for (int i = 0; moved && i < 2; i++)
        results[i] = ((int (*)(int))patch.trampoline)(i);
    munmap(page, PAGE_BYTES_MIN);
    return moved ? "" : err.cause;
}

TEST(displaced_instructions_do_the_same)
{
    int results[2] = {0};
    // test %edi, %edi; je 1f; mov $7, %eax; ret; 1: mov $9, %eax; ret
    assert_string_equal(
        relocate(BYTES(0x85, 0xff, 0x74, 6, 0xb8, 7, 0, 0, 0, 0xc3, 0xb8, 9, 0, 0, 0, 0xc3), results), "");
    assert_true(results[0] == 9 && results[1] == 7);
    // mov 1(%rip), %eax; ret; four nops, read as data
    assert_string_equal(relocate(BYTES(0x8b, 0x05, 1, 0, 0, 0, 0xc3, 0x90, 0x90, 0x90, 0x90), results), "");
    assert_int_equal((uint32_t)results[0], 0x90909090);
    // call 1f; inc %eax; ret; 1: mov %edi, %eax; ret
    assert_string_equal(relocate(BYTES(0xe8, 3, 0, 0, 0, 0xff, 0xc0, 0xc3, 0x89, 0xf8, 0xc3), results), "");
    assert_true(results[0] == 1 && results[1] == 2);
    // mov %edi, %eax; ret; padding
    assert_string_equal(relocate((const uint8_t[32]){0x89, 0xf8, 0xc3, 0x66, 0x90}, 3, results), "");
    assert_int_equal(results[1], 1);
}

TEST(entries_that_cannot_be_moved_are_refused)
{
    int results[2];
    assert_non_null(strstr(relocate((const uint8_t[32]){0xc3, 0x89, 0xf8, 0xc3}, 1, results), "too short"));
    assert_non_null(
        strstr(relocate(BYTES(0x90, 0xff, 0xcf, 0x90, 0x90, 0x75, 0xfa, 0xc3), results), "leads back"));
    assert_non_null(strstr(relocate(BYTES(0xcc, 0x90, 0x90, 0x90, 0x90, 0xc3), results), "breakpoint"));
    assert_non_null(strstr(relocate(BYTES(0xff, 0xd7, 0x90, 0x90, 0x90, 0xc3), results), "call"));
}

TEST(a_filter_decides_by_its_arguments)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ST, 3),
        BPF_STMT(BPF_LDX | BPF_MEM, 3),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 10, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct seccomp_program program = {.code = code, .length = COUNT_OF(code)};
    assert_int_equal(seccomp_evaluate(&program, &(struct seccomp_data){.args = {0, 5}}), SECCOMP_RET_ALLOW);
    assert_int_equal(seccomp_evaluate(&program, &(struct seccomp_data){.args = {0, 6}}), SECCOMP_RET_TRAP);
}

TEST(a_filter_without_a_return_never_allows)
{
    struct sock_filter code[12];
    for (uint64_t seed = 1, round = 0; round < 20000; round++) {
        for (size_t i = 0; i < COUNT_OF(code); i++) {
            uint64_t random = next_random(&seed);
            code[i] = (struct sock_filter){.code = BPF_CLASS(random) == BPF_RET ? 0 : random & 0xff,
                                           .jt = random >> 8 & 3,
                                           .k = (uint32_t)(random >> (32 + round % 32))};
        }
        struct seccomp_program program = {.code = code, .length = COUNT_OF(code)};
        assert_int_equal(seccomp_evaluate(&program, &(struct seccomp_data){.nr = 9}),
                         SECCOMP_RET_KILL_PROCESS);
    }
}

static void filters_are_compared_where_the_kernel_counts_them_and_where_it_does_not(void **state)
{
    (void)state;
    const char *ours = "Seccomp:\t2\nSeccomp_filters:\t1\n", *old = "Seccomp:\t2\n";
    assert_true(seccomp_has_as_many_filters(ours, ours));
    assert_false(seccomp_has_as_many_filters("Seccomp:\t2\nSeccomp_filters:\t2\n", ours));
    const char *bound = "CapBnd:\t00000000a80425fb\nNoNewPrivs:\t0\nSeccomp:\t2\n";
    assert_true(seccomp_has_as_many_filters(bound, old));
    assert_false(seccomp_has_as_many_filters(bound, "Seccomp:\t0\n"));
    assert_false(
        seccomp_has_as_many_filters("CapBnd:\t00000000a80425fb\nNoNewPrivs:\t1\nSeccomp:\t2\n", old));
    assert_false(
        seccomp_has_as_many_filters("CapBnd:\t00000000a82425fb\nNoNewPrivs:\t0\nSeccomp:\t2\n", old));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(displaced_instructions_do_the_same),
        cmocka_unit_test(entries_that_cannot_be_moved_are_refused),
        cmocka_unit_test(a_filter_decides_by_its_arguments),
        cmocka_unit_test(a_filter_without_a_return_never_allows),
        cmocka_unit_test(filters_are_compared_where_the_kernel_counts_them_and_where_it_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
