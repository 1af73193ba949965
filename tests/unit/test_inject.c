#include "unit.h"

#include "inject/seccomp.h"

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
        cmocka_unit_test(a_filter_decides_by_its_arguments),
        cmocka_unit_test(a_filter_without_a_return_never_allows),
        cmocka_unit_test(filters_are_compared_where_the_kernel_counts_them_and_where_it_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
