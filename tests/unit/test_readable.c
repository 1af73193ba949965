// The table of readable pages, against an array.
#include "unit.h"

#include "agent/stacks/readable.h"
#include "base/memory.h"
#include "base/page.h"

#include <string.h>

#define BASE 0x7f0000000000ULL
#define PAGES (5 * PAGES_A_GROUP)

enum page_state {
    ABSENT,
    READABLE,
    USED
};

// With too few bitmaps it may forget pages, but it never invents one, and never loses a used one silently.
static void check_against_array(uint32_t bitmap_count, uint64_t seed)
{
    static uint8_t pages[PAGES];
    uint64_t directory[64] = {0};
    scoped_free struct page_group_bitmap *bitmaps = xcalloc(bitmap_count, sizeof *bitmaps);
    struct readable_table table = {.directory = directory,
                                   .directory_count = COUNT_OF(directory),
                                   .bitmaps = bitmaps,
                                   .bitmap_count = bitmap_count};
    bool whole = true;
    memset(pages, ABSENT, sizeof pages);
    for (int round = 0; round < 60; round++) {
        uint64_t unit = next_random(&seed) % 3 ? 1 : PAGES_A_GROUP,
                 first = (next_random(&seed) >> 20) % PAGES / unit * unit;
        uint64_t length = unit * (1 + (next_random(&seed) >> (round % 2 ? 58 : 50)) % (PAGES / unit));
        uint64_t end = MIN(PAGES, first + length);
        if (next_random(&seed) >> 63) {
            whole &= readable_add(&table, BASE + first * PAGE_BYTES_MIN + 1, BASE + end * PAGE_BYTES_MIN);
            for (uint64_t page = first; page < end; page++)
                pages[page] = MAX(pages[page], READABLE);
        } else {
            unsigned loss =
                readable_remove(&table, BASE + first * PAGE_BYTES_MIN, BASE + end * PAGE_BYTES_MIN - 1);
            assert_true(!whole || loss & LOST_USED || !memchr(pages + first, USED, end - first));
            whole &= !(loss & LOST_MORE);
            memset(pages + first, ABSENT, end - first);
        }
        const uint64_t probes[] = {first, end - 1, (first + PAGES - 1) % PAGES, end % PAGES,
                                   (next_random(&seed) >> 20) % PAGES};
        for (size_t i = 0; i < COUNT_OF(probes); i++) {
            bool readable = readable_test(&table, BASE + probes[i] * PAGE_BYTES_MIN, i % 2);
            assert_true(readable ? pages[probes[i]] != ABSENT : !whole || pages[probes[i]] == ABSENT);
            pages[probes[i]] = readable && i % 2 ? USED : pages[probes[i]];
        }
    }
    assert_true(whole || bitmap_count < PAGES / PAGES_A_GROUP);
}

TEST(it_agrees_with_an_array)
{
    for (uint64_t seed = 1; seed <= 100; seed++)
        check_against_array(seed % 2 ? PAGES / PAGES_A_GROUP : 2, seed);
}

TEST(of_a_vast_reservation_it_notes_the_ends)
{
    uint64_t directory[64] = {0}, size = 1ULL << 40;
    struct readable_table table = {.directory = directory, .directory_count = COUNT_OF(directory)};
    assert_true(readable_add(&table, BASE - size, BASE));
    assert_true(readable_test(&table, BASE - size, false) && readable_test(&table, BASE - 1, false));
    assert_false(readable_test(&table, BASE - size / 2, false) || readable_test(&table, BASE, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_an_array),
        cmocka_unit_test(of_a_vast_reservation_it_notes_the_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
