#include "unit.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"

#include <math.h>
#include <string.h>

TEST(sizes_and_times_as_people_type_them)
{
    struct error err;
    uint64_t value = 0;
    const char *same[] = {"512k", "512K", "512KiB", "512 kb", "0.5M", ".5m", "524288"};
    for (size_t i = 0; i < COUNT_OF(same); i++)
        assert_true(parse_size(same[i], &value, &err) && value == 512 * KIB);
    const char *wrong[] = {"", "k", "-1", "1e3", "5x", "1.", "1,5M", "1KiBs", "99999999999T"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_true(!parse_size(wrong[i], &value, &err) && err.kind == ERROR_USAGE);
    assert_true(parse_duration("250ms", &value, &err) && value == 250);
    assert_true(parse_duration("1.5m", &value, &err) && value == 90000);
    assert_false(parse_duration("5 parsecs", &value, &err));
    assert_string_equal(format_count(-1234567).text, "-1,234,567");
    assert_string_equal(format_size(1048570).text, "1.0M");
    assert_string_equal(format_time(1767607200250).text, "2026-01-05T10:00:00.250Z");
}

TEST(a_formatted_size_reads_back_closely)
{
    struct error err;
    for (uint64_t seed = 1, round = 0, back = 0; round < 5000; round++) {
        uint64_t bytes = next_random(&seed) >> (15 + round % 49);
        assert_true(parse_size(format_size((double)bytes).text, &back, &err));
        assert_true(fabs((double)back - (double)bytes) <= 0.05 * (double)bytes);
    }
}

TEST(any_bytes_become_printable)
{
    char raw[40];
    for (uint64_t seed = 2, round = 0; round < 5000; round++) {
        random_text(&seed, NULL, raw, sizeof raw);
        scoped_free char *once = text_printable(raw);
        scoped_free char *twice = text_printable(once);
        assert_string_equal(once, twice);
        for (const char *next = once; *next; next++)
            assert_true((unsigned char)*next >= 0x20 && *next != 0x7f);
        once[text_fit(once, 7)] = '\0';
        assert_in_range(text_width(once), 0, 7);
    }
    scoped_free char *kept = text_printable("\xe6\x97\xa5\xc2\x9b");
    assert_string_equal(kept, "\xe6\x97\xa5\\xc2\\x9b");
    assert_int_equal(text_width(kept), 10);
}

TEST(a_map_agrees_with_an_array)
{
    static void *model[997];
    struct map map = {0};
    for (uint64_t seed = 3, round = 1; round < 5000; round++) {
        uint64_t key = next_random(&seed) % COUNT_OF(model), other = next_random(&seed) % COUNT_OF(model);
        map_put(&map, key << 40, model[key] = (void *)round);
        assert_ptr_equal(map_get(&map, other << 40), model[other]);
    }
    map_deinit(&map);
}

TEST(a_sorted_vector_is_searched)
{
    scoped_vec VEC(struct { int key; }) list = {0};
    for (int count = 0; count < 20; count++) { // the keys are 0, 0, 2, 2, 4...
        for (int value = -1; value < 22; value++)
            assert_int_equal(vec_count_up_to(&list, key, value),
                             value < 0 ? 0 : MIN(count, value / 2 * 2 + 2));
        vec_push(&list, (__typeof__(*list.items)){count / 2 * 2});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_times_as_people_type_them),
        cmocka_unit_test(a_formatted_size_reads_back_closely),
        cmocka_unit_test(any_bytes_become_printable),
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(a_sorted_vector_is_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
