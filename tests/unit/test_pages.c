// Inventories, frame sets, pictures and the dump parsers, on made-up pages.
#include "base/page.h"
#include "pages/checker.h"
#include "pages/dump.h"
#include "pages/picture.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define PAGES 3000UL
#define AT(page) ((page)*PAGE_BYTES_MIN)

static void a_walk_visits_exactly_the_pages_in_its_range(void **state)
{
    (void)state;
    unsigned seed = 2;
    static bool there[PAGES];
    scoped_inventory struct inventory inventory = {0};
    for (size_t page = 0; page < PAGES; page++)
        if ((there[page] = rand_r(&seed) % 3))
            inventory_add(&inventory, AT(page), page);
    for (int round = 0; round < 500; round++) {
        size_t next = (size_t)rand_r(&seed) % PAGES, end = next + (size_t)rand_r(&seed) % 40;
        assert_int_equal(inventory_find(&inventory, AT(next) + 77) != NULL, there[next]);
        for (struct inventory_page page = inventory_seek(&inventory, AT(next), AT(end)); page.entry;
             inventory_step(&page)) {
            while (!there[next])
                next++;
            assert_true(next < end);
            assert_int_equal(page.address, AT(next));
            assert_int_equal(*page.entry, next++);
        }
        for (; next < MIN(end, PAGES); next++)
            assert_false(there[next]);
    }
}

static void frame_sets_agree_with_plain_arrays(void **state)
{
    (void)state;
    unsigned seed = 3;
    static bool in[2][PAGES];
    SCOPED(frame_set_deinit) struct frame_set a = {0}, b = {0};
    const uint64_t spread = 0x10000001;
    for (size_t i = 0; i < 2 * PAGES; i++) {
        size_t n = (size_t)rand_r(&seed) % PAGES;
        assert_int_equal(frame_set_add(i % 2 ? &b : &a, n % 7 * spread + n), !in[i % 2][n]);
        in[i % 2][n] = true;
    }
    uint64_t common = 0, count = 0;
    for (size_t n = 0; n < PAGES; n++) {
        assert_int_equal(frame_set_has(&a, n % 7 * spread + n), in[0][n]);
        common += in[0][n] && in[1][n];
        count += in[0][n];
    }
    assert_int_equal(a.count, count);
    assert_int_equal(frame_set_common(&a, &b), common);
}

static void each_kind_of_page_is_counted_and_drawn_as_itself(void **state)
{
    (void)state;
    const uint64_t own = PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE;
    const uint64_t entries[] = {
        [PAGE_SHARED] = PAGEMAP_PRESENT | 10,
        [PAGE_PRIVATE] = own | 11,
        [PAGE_COPIED] = own | 99,
        [PAGE_SWAPPED] = PAGEMAP_SWAPPED | 10, // a place in swap, which is no frame
        [PAGE_ZERO] = PAGEMAP_PRESENT | INVENTORY_ZERO | 5,
    };
    scoped_sharing struct sharing now = {.with = 1, .inventory.exact = true}, before = now;
    for (size_t page = 0; page < COUNT_OF(entries); page++) {
        inventory_add(&now.inventory, AT(page), entries[page]);
        inventory_add(&before.inventory, AT(page), PAGEMAP_PRESENT | (10 + page));
        frame_set_add(&now.theirs, 10 + page);
        frame_set_add(&before.theirs, 10 + page);
    }
    frame_set_add(&now.theirs, 5);
    struct mapping mapping = {.end = AT(PAGE_STATES)};
    struct sharing_stats stats = {0};
    sharing_count(&now, &mapping, &stats);
    struct sharing_stats expected = {.size_bytes = AT(6),
                                     .mapped_bytes = AT(3),
                                     .shared_bytes = AT(1),
                                     .swap_bytes = AT(1),
                                     .zero_bytes = AT(1)};
    assert_memory_equal(&stats, &expected, sizeof expected);
    static struct picture picture;
    picture_take(&picture, &now, &before, &mapping);
    for (size_t page = 0; page < PAGE_STATES; page++)
        assert_int_equal(picture_state(&picture, page, 1), page);
    assert_int_equal(picture_state(&picture, 0, 100), PAGE_COPIED);
}

static void a_frame_that_repeats_in_a_dump_is_not_followed_elsewhere(void **state)
{
    (void)state;
    scoped_inventory struct inventory reference = {0}, target = {0};
    const uint64_t theirs[] = {7, 7, 20, 21, 22}, ours[] = {7, 30, 7, 20, 22};
    for (size_t page = 0; page < COUNT_OF(ours); page++) {
        inventory_add(&reference, AT(page), PAGEMAP_PRESENT | theirs[page]);
        inventory_add(&target, AT(page), PAGEMAP_PRESENT | ours[page]);
    }
    vec_push(&target.smaps.maps.list, (struct mapping){.end = AT(6)});
    scoped_vec checker_rows rows = {0};
    checker_compare(&target, &reference, &target, &rows);
    assert_int_equal(rows.items[0].mapped, 5);
    assert_int_equal(rows.items[0].shared, 3);
    assert_int_equal(rows.items[0].moved, 1);
}

static void expect_sound(char *text)
{
    scoped_maps struct maps maps = {0};
    struct error err = {0};
    if (!text || !dump_parse_map(&maps, text, &err))
        return;
    uint64_t end = 0;
    vec_each (mapping, &maps.list) {
        assert_true(end <= mapping->start && mapping->start < mapping->end &&
                    mapping->end % PAGE_BYTES_MIN == 0);
        end = mapping->end;
    }
}

static void a_damaged_map_is_refused_or_sound(void **state)
{
    (void)state;
    const char *json = "[{\"lower\":\"0x1000\",\"upper\":\"0x3000\",\"offset\":\"(nil)\",\"file\":\"/a b\"},"
                       "{\"lower\":\"0x3000\",\"upper\":\"0x8000\",\"offset\":\"0x1000\",\"file\":\"\"}]";
    scoped_free char *lines = dump_map_of_json(json, ERROR_LOGGED);
    assert_string_equal(lines, "0x1000-0x3000 0x0 /a b\n0x3000-0x8000 0x1000 \n");
    unsigned seed = 4;
    for (int round = 0; round < 20000; round++) {
        scoped_free char *text = xstrdup(round % 2 ? json : lines);
        size_t length = strlen(text);
        for (int changes = 1 + round % 3; changes--;)
            text[(size_t)rand_r(&seed) % length] = "0f9x- \n\r\"(,"[rand_r(&seed) % 12];
        expect_sound(round % 2 ? dump_map_of_json(text, ERROR_LOGGED) : TAKE(text));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_visits_exactly_the_pages_in_its_range),
        cmocka_unit_test(frame_sets_agree_with_plain_arrays),
        cmocka_unit_test(each_kind_of_page_is_counted_and_drawn_as_itself),
        cmocka_unit_test(a_frame_that_repeats_in_a_dump_is_not_followed_elsewhere),
        cmocka_unit_test(a_damaged_map_is_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
