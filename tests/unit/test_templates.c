#include "unit.h"

#include "base/templates.h"

#include <stdlib.h>
#include <string.h>

static void check(const char *text, unsigned levels, const char *expected)
{
    char *result = templates_drop(text, levels);
    assert_string_equal(result, expected);
    free(result);
}

TEST(only_arguments_are_dropped)
{
    check("std::map<int, std::vector<char> >::at (a.cc:1) < f<T>", 0, "std::map<>::at (a.cc:1) < f<>");
    check("std::map<int, std::vector<char> >::at", 1, "std::map<int, std::vector<> >::at");
    check("Box<a->b, &operator> >::operator<< <int>", 0, "Box<>::operator<< <int>");
    check("<alloc::vec::Vec<T> as Drop>::drop", 0, "<alloc::vec::Vec<> as Drop>::drop");
    check("a<b, Shop.<init>, <module", 0, "a<b, Shop.<init>, <module");
}

TEST(nothing_is_added)
{
    static const char *const pieces[] = {"a", "<", ">", " ", "operator", "-", "<b", ">"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[128] = "", *end = text;
        for (uint64_t count = next_random(&seed) % 14; count > 0; count--)
            end = stpcpy(end, pieces[next_random(&seed) % 8]);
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
