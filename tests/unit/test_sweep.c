// The agent's block table, with the inspector sweeping it.
#include "unit.h"

#include <stdlib.h>

#include "agent/counting/blocks.h"

#include "trace/counters/sweep.h"
#include "trace/layout.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORKERS 6
#define BUCKET_BLOCKS 128 // five nodes deep
#define SWEEPS 3000

struct agent_config config;
static struct region_file region;

static int open_region(__attribute__((unused)) void **fixture)
{
    LAYOUT = layout_for_region(64 * MIB, 1, false);
    int fd = memfd_create("region", MFD_ALLOW_SEALING);
    assert_true(ftruncate(fd, (off_t)LAYOUT.size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    REGION = mmap(NULL, LAYOUT.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    REGION->budget.granted = LAYOUT.memory_limit;
    return !region_file_open(&region, fd, 0, &LAYOUT, ERROR_LOGGED);
}

static int close_region(__attribute__((unused)) void **fixture)
{
    region_file_close(&region);
    return munmap(REGION, LAYOUT.size);
}

static uint64_t key_in(uint64_t bucket, uint64_t i)
{
    return 0x7f0000000000 + (bucket << BUCKET_SHIFT) + 16 * i;
}

static void fill(struct thread *thread, uint64_t bucket)
{
    for (uint64_t i = 0; i < BUCKET_BLOCKS; i++)
        blocks_insert_for(thread, key_in(bucket, i), block_make(key_in(bucket, i), 5, bucket + i, 0));
}

// Gives how many of its blocks were lost.
static unsigned drain(struct thread *thread, uint64_t bucket)
{
    unsigned lost = 0;
    for (uint64_t i = BUCKET_BLOCKS; i--;) {
        struct block block = blocks_remove_for(thread, key_in(bucket, i));
        lost += !block.where || block_size(block) != bucket + i;
    }
    return lost;
}

TEST(blocks_that_wander_take_no_more_nodes)
{
    struct thread thread = {0};
    fill(&thread, 9999);
    for (uint64_t bucket = 0; bucket < 2000; bucket++) {
        fill(&thread, bucket);
        assert_int_equal(drain(&thread, bucket), 0);
        sweep(&region);
    }
    assert_in_range(REGION->usage.nodes, 8, 20); // 8,000 with no sweeps
    assert_int_equal(drain(&thread, 9999), 0);
}

TEST(a_sweep_that_was_cut_short_loses_nothing)
{
    struct thread thread = {0};
    fill(&thread, 1);
    for (struct node *node = REGION_ARRAY(struct node, nodes), *end = node + region_usage(&region).nodes;
         node < end; node++)
        for (int side = 0; side < 2; side++)
            node->children[side] |= node->children[side] ? LINK_DOOMED : 0;
    sweep(&region);
    assert_int_equal(drain(&thread, 1), 0);
    fill(&thread, 1);
    assert_int_equal(drain(&thread, 1), 0);
    assert_int_equal(REGION->usage.nodes, 4);
}

TEST(sweeps_go_on_at_the_memory_limit)
{
    struct thread thread = {0};
    struct sweep_schedule schedule = {0};
    uint64_t buckets = 0;
    while (REGION->usage.nodes < layout_first_node(&LAYOUT) + 2000)
        fill(&thread, buckets++);
    REGION->usage.bytes = LAYOUT.memory_limit;
    sweep_if_due(&schedule, &region);
    for (uint64_t bucket = 0; bucket < buckets; bucket++)
        drain(&thread, bucket);
    for (int round = 0; round < 2; round++) {
        fill(&thread, buckets);
        unsigned lost = drain(&thread, buckets);
        assert_int_equal(lost > 0, round == 0);
        REGION->usage.dropped += lost;
        schedule.not_before_ns = 0;
        sweep_if_due(&schedule, &region);
    }
}

static bool finished;
static unsigned lost_blocks;

static void *wander(void *number)
{
    struct thread thread = {0};
    for (uint64_t seed = (uint64_t)number; !LOAD(finished);) {
        uint64_t bucket = next_random(&seed) % 4 * WORKERS + (uint64_t)number;
        fill(&thread, bucket);
        ADD(lost_blocks, drain(&thread, bucket));
    }
    return NULL;
}

// There are more threads than cores, so some are held up halfway down a path.
TEST(threads_lose_no_block_to_a_sweep)
{
    pthread_t workers[WORKERS];
    for (uint64_t i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i], NULL, wander, (void *)i), 0);
    while (LOAD(REGION->control.sweeps) < SWEEPS)
        sweep(&region);
    STORE(finished, true);
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    assert_int_equal(lost_blocks, 0);
    assert_true(REGION->usage.spares_taken > REGION->usage.nodes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(blocks_that_wander_take_no_more_nodes, open_region, close_region),
        cmocka_unit_test_setup_teardown(a_sweep_that_was_cut_short_loses_nothing, open_region, close_region),
        cmocka_unit_test_setup_teardown(sweeps_go_on_at_the_memory_limit, open_region, close_region),
        cmocka_unit_test_setup_teardown(threads_lose_no_block_to_a_sweep, open_region, close_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
