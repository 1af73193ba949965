// Which functions are passed over when a stack is blamed.
#include "symbols/wrappers.h"
#include "unit.h"

TEST(a_prefix_before_an_allocators_name_makes_a_wrapper)
{
    const char *names[] = {"my_malloc",        "__zend_realloc", "g_try_malloc",    "CRYPTO_zalloc",
                           "my_strdup.part.0", "xmalloc",        "pool_get_from_os"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_true(wrapper_symbol(names[i], NULL));
        assert_true(wrapper_frame(&(struct frame){.function = names[i]}, NULL));
    }
}

TEST(other_names_are_blamed)
{
    const char *names[] = {"malloc_session",   "my_mallocs", "my_mall", "session_alloc",
                           "Cache::do_malloc", "a_",         "_",       ""};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_false(wrapper_frame(&(struct frame){.function = names[i]}, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_before_an_allocators_name_makes_a_wrapper),
        cmocka_unit_test(other_names_are_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
