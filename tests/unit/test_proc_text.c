#include "unit.h"

#include "proc/maps.h"
#include "trace/pool_hook.h"

#include <string.h>

TEST(any_name_leaves_the_fields_of_stat_in_place)
{
    char name[16];
    struct process_stat stat;
    for (uint64_t seed = 1, round = 0; round < 2000; round++) {
        random_text(&seed, "() \nZ12", name, sizeof name);
        scoped_free char *text =
            xasprintf("7 (%s) S 3 7 7 0 -1 64 0 0 0 0 0 0 0 0 20 0 5 0 99 4096 1\n", name);
        assert_true(stat_parse(text, &stat));
        assert_string_equal(stat.name, name);
        assert_true(stat.state == 'S' && stat.parent == 3 && stat.threads == 5 && stat.vsz_bytes == 4096);
    }
    assert_int_equal(status_number("Name:\tVmRSS: 1\nVmRSS:\t  12 kB\n", "VmRSS"), 12 * KIB);
}

TEST(a_mapping_keeps_its_whole_path)
{
    char line[] = "1000-3000 r-xp 0000a000 fe:01 42      /a b/c (1).so (deleted)";
    struct mapping mapping;
    assert_true(mapping_parse(line, &mapping));
    assert_string_equal(mapping.path, "/a b/c (1).so");
    assert_true(mapping.deleted && mapping.executable && !mapping.writable && mapping.offset == 0xa000);
    for (uint64_t seed = 2, round = 0; round < 20000; round++) {
        scoped_free char *cut =
            xasprintf("%.*s", (int)(round % 45), "1000-3000 r-xp 0000a000 fe:01 42      /a b");
        cut[next_random(&seed) % (strlen(cut) + 1)] &= (char)next_random(&seed);
        assert_true(!mapping_parse(cut, &mapping) || (mapping.start < mapping.end && mapping.path));
    }
}

TEST(hook_specs)
{
    struct pool_hook hook;
    struct error err;
    assert_true(pool_hook_parse("alloc: get (_, pool,count, size)", &hook, &err));
    assert_string_equal(hook.function, "get");
    assert_true(hook.hook.pool_arg == 2 && hook.hook.count_arg == 3 && hook.hook.size_arg == 4);
    assert_true(pool_hook_parse("reset:clear()", &hook, &err) && hook.hook.call == CALL_POOL_RESET);
    char tail[24];
    for (uint64_t seed = 3, round = 0; round < 5000; round++) {
        random_text(&seed, "_,_, )(", tail, sizeof tail);
        scoped_free char *spec = xasprintf("free:put(%sptr)", tail);
        if (pool_hook_parse(spec, &hook, &err))
            assert_in_range(hook.hook.block_arg, 1, 6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_name_leaves_the_fields_of_stat_in_place),
        cmocka_unit_test(a_mapping_keeps_its_whole_path),
        cmocka_unit_test(hook_specs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
