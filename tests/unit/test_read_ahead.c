// Whichever thread reads a window, the stream must be the same.
#include "unit.h"

#include "../support/plain_memory.h"
#include "memory/read_ahead.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#define WINDOWS 24
#define BASE (0x7f0000000000 + 5 * PAGE_BYTES_MIN)
#define HOLE_WINDOW 9 // has a hole, and then a swapped page

struct world {
    uint64_t *words;
    struct memory memory;
    struct read_ahead *ahead;
    struct window_buffer buffer;
    atomic_bool idle_core;
    atomic_uint questions;
};

static bool may_run(void *context)
{
    struct world *world = context;
    world->questions++;
    return world->idle_core;
}

static void world_init(struct world *world, bool idle_core)
{
    const uint64_t hole = HOLE_WINDOW * WINDOW_BYTES + 3 * PAGE_BYTES_MIN, rest = hole + 2 * PAGE_BYTES_MIN;
    *world = (struct world){
        .words = xmalloc(WINDOWS * WINDOW_BYTES), .buffer = window_create(), .idle_core = idle_core};
    for (size_t i = 0; i < WINDOWS * WINDOW_BYTES / WORD; i++)
        world->words[i] = i * WORD >= hole && i * WORD < rest ? 0 : i + 1;
    const struct plain_region regions[] = {
        {.start = BASE, .size = hole, .bytes = world->words},
        {.start = BASE + rest - PAGE_BYTES_MIN, .size = PAGE_BYTES_MIN, .swapped = true},
        {.start = BASE + rest, .size = WINDOWS * WINDOW_BYTES - rest, .bytes = world->words + rest / WORD}};
    world->memory = plain_memory_open(regions, COUNT_OF(regions));
    world->ahead = read_ahead_create((struct read_ahead_terms){
        .memory = &world->memory, .avoids_swap = true, .may_run = may_run, .context = world});
    assert_non_null(world->ahead);
}

static void world_deinit(struct world *world)
{
    read_ahead_destroy(world->ahead);
    memory_close(&world->memory);
    free(world->buffer.words);
    free(world->words);
}

// Gives how many of the windows were read ahead. It aims at all from `first` on.
static size_t stream(struct world *world, size_t first, size_t end)
{
    size_t taken = 0;
    read_ahead_aim(world->ahead, (struct range){BASE + first * WINDOW_BYTES, BASE + WINDOWS * WINDOW_BYTES});
    for (size_t i = first; i < end; i++) {
        uint64_t address = BASE + i * WINDOW_BYTES;
        assert_true(read_ahead_expects(world->ahead, address));
        if (read_ahead_take(world->ahead, &world->buffer))
            taken++;
        else
            window_fill(&world->buffer, &world->memory, address, PRESENCE_UNITS, true);
        assert_int_equal(memcmp(world->buffer.words, world->words + i * WINDOW_BYTES / WORD, WINDOW_BYTES),
                         0);
        assert_int_equal(world->buffer.missed_swap, i == HOLE_WINDOW);
    }
    assert_int_equal(read_ahead_expects(world->ahead, BASE + end * WINDOW_BYTES), end < WINDOWS);
    return taken;
}

TEST(streams_are_right_wherever_they_start_and_break_off)
{
    SCOPED(world_deinit) struct world world;
    world_init(&world, true);
    for (uint64_t seed = 1, taken = 0; taken < 20 * WINDOWS; sched_yield()) {
        size_t first = next_random(&seed) % WINDOWS;
        taken += stream(&world, first, first + next_random(&seed) % (WINDOWS - first + 1));
    }
}

TEST(without_an_idle_core_nothing_is_read_ahead)
{
    SCOPED(world_deinit) struct world world;
    world_init(&world, false);
    for (; world.questions < 2; sched_yield())
        assert_int_equal(stream(&world, 0, WINDOWS - 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_are_right_wherever_they_start_and_break_off),
        cmocka_unit_test(without_an_idle_core_nothing_is_read_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
