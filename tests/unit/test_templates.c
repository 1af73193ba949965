#include "unit.h"

#include "base/templates.h"

static void check(const char *text, unsigned levels, const char *expected)
{
    char *result = templates_drop(text, levels);
    assert_string_equal(result, expected);
    free(result);
}

static void only_arguments_are_dropped(void **state)
{
    (void)state;
    check("std::map<int, std::vector<char> >::at (a.cc:1) < f<T>", 0, "std::map<>::at (a.cc:1) < f<>");
    check("std::map<int, std::vector<char> >::at", 1, "std::map<int, std::vector<> >::at");
    check("Box<a->b, &operator> >::operator<< <int>", 0, "Box<>::operator<< <int>");
    check("<alloc::vec::Vec<T> as Drop>::drop", 0, "<alloc::vec::Vec<> as Drop>::drop");
    check("a<b, Shop.<init>, <module", 0, "a<b, Shop.<init>, <module");
}

static void nothing_is_added(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "<", ">", " ", "operator", "-", "<b", ">"};
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[128] = "", *end = text;
        for (int count = rand_r(&seed) % 14; count > 0; count--)
            end = stpcpy(end, pieces[rand_r(&seed) % 8]);
        char *result = templates_drop(text, (unsigned)round % 3);
        const char *rest = text;
        for (const char *letter = result; *letter; letter++, rest++)
            assert_non_null(rest = strchr(rest, *letter));
        free(result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_arguments_are_dropped),
                                       cmocka_unit_test(nothing_is_added)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
