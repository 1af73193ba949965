#include "unit.h"

#include "arch/patch.h"
#include "base/page.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(displaced_instructions_do_the_same),
        cmocka_unit_test(entries_that_cannot_be_moved_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
