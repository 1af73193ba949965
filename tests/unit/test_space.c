// The page cache must give what a plain array gives, across holes and swapped regions.
#include "unit.h"

#include "../support/plain_memory.h"
#include "base/page.h"
#include "memory/space.h"

#include <string.h>

#define PAGE PAGE_BYTES_MIN
#define PAGES 1100 // more than twice what the small cache holds
#define BYTES (PAGES * PAGE)
#define BASE (0x7f0000000000 + 3 * PAGE)
#define LAYOUTS 12
#define READS 1000

enum page_kind {
    HOLE,
    RESIDENT,
    SWAPPED
};

static uint8_t *bytes; // of every page, also of those that are not to be read

struct world {
    uint64_t seed;
    bool swap_in;
    enum page_kind kinds[PAGES];
    struct modules modules;
    struct space space;
};

// About one byte in 2,000 is zero, so that many strings cross a page boundary.
static int fill_bytes(void **fixture)
{
    (void)fixture;
    uint64_t seed = 0;
    bytes = xmalloc(BYTES);
    for (size_t at = 0; at < BYTES; at += WORD) {
        uint64_t word = next_random(&seed) | 0x0101010101010101;
        memcpy(bytes + at, &word, WORD);
    }
    for (size_t i = 0; i < BYTES / 2000; i++)
        bytes[next_random(&seed) % BYTES] = 0;
    return 0;
}

static uint64_t below(struct world *world, uint64_t limit)
{
    return next_random(&world->seed) % limit;
}

// Regions of one page up to several windows. One that must not be read has no bytes.
static void world_init(struct world *world, uint64_t seed)
{
    scoped_vec VEC(struct plain_region) regions = {0};
    *world = (struct world){.seed = seed, .swap_in = seed % 2};
    for (size_t page = 0, count; page < PAGES; page += count) {
        enum page_kind kind = below(world, 2) ? RESIDENT : below(world, 2) ? HOLE : SWAPPED;
        count = 1 + below(world, below(world, 8) ? 4 : 150);
        count = MIN(count, PAGES - page);
        for (size_t i = page; i < page + count; i++)
            world->kinds[i] = kind;
        if (kind != HOLE)
            vec_push(&regions, (struct plain_region){
                                   .start = BASE + page * PAGE,
                                   .size = count * PAGE,
                                   .bytes = kind == RESIDENT || world->swap_in ? bytes + page * PAGE : NULL,
                                   .swapped = kind == SWAPPED});
    }
    plain_modules_init(&world->modules, regions.items, regions.count);
    struct space_options options = {
        .swap_in = world->swap_in, .without_usage = seed / 2 % 2, .follows_pointers = seed % 3 == 0};
    assert_true(space_open(&world->space, &world->modules, options, ERROR_LOGGED));
}

static void world_deinit(struct world *world)
{
    space_close(&world->space);
    modules_deinit(&world->modules);
}

static enum page_kind kind_at(const struct world *world, uint64_t address)
{
    return address - BASE < BYTES ? world->kinds[(address - BASE) / PAGE] : HOLE;
}

static bool is_readable(const struct world *world, uint64_t address)
{
    return kind_at(world, address) == RESIDENT || (kind_at(world, address) == SWAPPED && world->swap_in);
}

// What space_read() is to do.
static bool plain_read(const struct world *world, uint64_t address, void *buffer, size_t size)
{
    bool whole = true;
    for (size_t i = 0; i < size; i++) {
        bool readable = is_readable(world, address + i);
        ((uint8_t *)buffer)[i] = readable ? bytes[address + i - BASE] : 0;
        whole &= readable;
    }
    return whole;
}

static uint64_t plain_word(const struct world *world, uint64_t address)
{
    uint64_t word = 0;
    if (is_readable(world, address))
        memcpy(&word, bytes + (address - BASE), WORD);
    return word;
}

// Often near a page boundary, and sometimes outside all the regions or at the ends of the address space.
static uint64_t random_address(struct world *world)
{
    uint64_t page = below(world, 50) ? BASE + (below(world, PAGES + 4) - 2) * PAGE : 0;
    return page + (below(world, 2) ? below(world, PAGE) : below(world, 32) - 16);
}

static void check_read(struct world *world)
{
    uint8_t got[3 * PAGE], expected[sizeof got];
    uint64_t address = random_address(world), size = below(world, below(world, 16) ? 64 : sizeof got);
    memset(got, 0xa5, size);
    assert_int_equal(space_read(&world->space, address, got, size),
                     plain_read(world, address, expected, size));
    assert_memory_equal(got, expected, size);
}

static void check_number(struct world *world)
{
    uint64_t address = random_address(world), size = 1ULL << below(world, 4), expected = 0;
    if (address % size == 0)
        plain_read(world, address, &expected, size);
    assert_int_equal(space_number(&world->space, address, size), expected);
}

static void check_string(struct world *world)
{
    uint64_t address = random_address(world), limit = 1 + below(world, below(world, 2) ? 32 : 2 * PAGE);
    size_t length = 0;
    while (length < limit && is_readable(world, address + length) && bytes[address + length - BASE])
        length++;
    scoped_free char *text = space_string(&world->space, address, limit);
    assert_int_equal(text != NULL, length == limit || is_readable(world, address + length));
    if (!text)
        return;
    assert_int_equal(strlen(text), length);
    assert_memory_equal(text, bytes + (address - BASE), length);
}

// Runs straight on for a while, so that the window widens, and then jumps.
static void check_stream(struct world *world)
{
    uint64_t address = BASE + below(world, BYTES / WORD) * WORD;
    for (uint64_t end = address + below(world, 200) * PAGE; address < end;
         address = world->space.window.end) {
        const uint64_t *words = space_stream(&world->space, address);
        assert_true(range_holds(world->space.window, address));
        for (uint64_t at = address; at < world->space.window.end; at += WORD)
            if (*words++ != plain_word(world, at))
                fail_msg("the word at %#lx differs", at);
    }
}

struct scan {
    const struct world *world;
    struct range rest; // not yet visited
};

// No word of `bytes` is zero, so a scan may pass over only what cannot be read.
static void skip_to(struct scan *scan, uint64_t address)
{
    assert_in_range(address, scan->rest.start, scan->rest.end);
    for (uint64_t at = scan->rest.start; at < address; at = round_down(at, PAGE) + PAGE)
        assert_false(is_readable(scan->world, at));
}

static void visit(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    struct scan *scan = context;
    skip_to(scan, address);
    for (size_t i = 0; i < count; i++, address += WORD)
        if (words[i] != plain_word(scan->world, address))
            fail_msg("the word at %#lx differs", address);
    scan->rest.start = address;
}

static void check_scan(struct world *world)
{
    uint64_t start = BASE + below(world, BYTES / WORD) * WORD;
    struct scan scan = {world, {start, start + below(world, 200 * PAGE / WORD) * WORD}};
    assert_true(space_scan(&world->space, scan.rest, visit, &scan));
    skip_to(&scan, scan.rest.end);
}

TEST(every_way_of_reading_gives_the_plain_bytes)
{
    for (uint64_t seed = 0; seed < LAYOUTS; seed++) {
        SCOPED(world_deinit) struct world world;
        world_init(&world, seed);
        for (int i = 0; i < READS; i++) {
            check_read(&world);
            check_number(&world);
            check_string(&world);
            if (below(&world, 50) == 0)
                (below(&world, 2) ? check_stream : check_scan)(&world);
        }
    }
}

TEST(a_change_shows_once_its_bytes_are_forgotten)
{
    SCOPED(world_deinit) struct world world;
    world_init(&world, 1);
    for (int i = 0; i < READS; i++) {
        uint64_t address = BASE + (1 + below(&world, PAGES - 1)) * PAGE - WORD, pair[2], cached[2];
        space_read(&world.space, address, pair, sizeof pair);
        bytes[address - BASE] ^= 2;
        bytes[address - BASE + WORD] ^= 2;
        space_read(&world.space, address, cached, sizeof cached);
        assert_memory_equal(cached, pair, sizeof pair);
        if (i % 8)
            space_forget(&world.space, address, sizeof pair);
        else
            space_forget_all(&world.space);
        assert_int_equal(space_word(&world.space, address), plain_word(&world, address));
        assert_int_equal(space_word(&world.space, address + WORD), plain_word(&world, address + WORD));
    }
}

TEST(only_a_swapped_page_that_was_left_unread_counts_as_missed)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        SCOPED(world_deinit) struct world world;
        world_init(&world, seed);
        for (uint64_t address = BASE; address < BASE + BYTES; address += PAGE) {
            world.space.missed_swap = false;
            space_word(&world.space, address);
            assert_int_equal(world.space.missed_swap, kind_at(&world, address) == SWAPPED && !world.swap_in);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_reading_gives_the_plain_bytes),
        cmocka_unit_test(a_change_shows_once_its_bytes_are_forgotten),
        cmocka_unit_test(only_a_swapped_page_that_was_left_unread_counts_as_missed),
    };
    return cmocka_run_group_tests(tests, fill_bytes, NULL);
}
