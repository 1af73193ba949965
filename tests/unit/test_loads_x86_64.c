#include "arch/loads.h"
#include "memory/live.h"

#include <fcntl.h>
#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

// A getter as a library has it: through a call and a table of addresses. Then one that reads its argument.
__asm__(
    ".pushsection .data\n"
    "loads_root: .quad 0\n"
    "loads_root_address: .quad loads_root\n"
    ".popsection\n.pushsection .text\n"
    "loads_inner: mov loads_root_address(%rip), %rax; mov (%rax), %rax; mov 16(%rax), %rax; ret\n"
    "loads_getter: sub $8, %rsp; call loads_inner; mov 8(%rax), %rax; add $8, %rsp; ret\n"
    "loads_other: mov loads_root(%rip), %rax; add %rdi, %rax; mov 8(%rax), %rax; mov (%rdi), %rcx\n"
    "jmp loads_getter\n"
    "loads_narrow: lea loads_root(%rip), %rax; mov (%rax), %ecx; mov (%rcx), %rdx; cmp %rdi, (%rax); ret\n"
    ".popsection");
extern uint64_t loads_root;
extern const char loads_getter[], loads_other[], loads_narrow[];

static struct memory memory;

static void finds_a_path_before_its_pointers_are_set(void **state)
{
    (void)state;
    struct load_path path;
    uint64_t value = 0, second[] = {0, 42}, first[] = {0, 0, (uint64_t)second};
    assert_true(load_path_find(&memory, (uint64_t)loads_getter, &path));
    assert_false(load_path_read(&memory, &path, &value));
    loads_root = (uint64_t)first;
    assert_true(load_path_read(&memory, &path, &value));
    loads_root = 0;
    assert_int_equal(value, 42);
}

static void lists_nothing_that_depends_on_an_argument_or_follows_a_jump(void **state)
{
    (void)state;
    struct load loads[LOADS_MAX];
    assert_int_equal(loads_list(&memory, (uint64_t)loads_other, loads), 1);
    assert_int_equal(loads[0].address, (uint64_t)&loads_root);
    assert_int_equal(loads_list(&memory, 0, loads), 0);
}

static void lists_a_narrow_load_only_if_asked_and_never_follows_it(void **state)
{
    (void)state;
    struct load loads[LOADS_MAX];
    assert_int_equal(loads_list(&memory, (uint64_t)loads_narrow, loads), 1);
    assert_int_equal(loads_list_any_size(&memory, (uint64_t)loads_narrow, loads), 2);
    assert_int_equal(loads[0].address, (uint64_t)&loads_root);
    assert_int_equal(loads[0].bytes, 4);
    assert_int_equal(loads[1].bytes, 8);
}

static void survives_noise(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint8_t code[128];
        struct load loads[LOADS_MAX];
        for (size_t i = 0; i < sizeof code; i++)
            code[i] = (uint8_t)rand_r(&seed);
        assert_in_range(loads_list(&memory, (uint64_t)code, loads), 0, LOADS_MAX);
        assert_in_range(loads_list_any_size(&memory, (uint64_t)code, loads), 0, LOADS_MAX);
    }
}

int main(void)
{
    struct process self;
    if (!process_open(&self, getpid(), ERROR_LOGGED) || !memory_open(&memory, &self, O_RDONLY, ERROR_LOGGED))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_path_before_its_pointers_are_set),
        cmocka_unit_test(lists_nothing_that_depends_on_an_argument_or_follows_a_jump),
        cmocka_unit_test(lists_a_narrow_load_only_if_asked_and_never_follows_it),
        cmocka_unit_test(survives_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
