// The agent's peak, against a model that knows every moment. Threads take turns at random.
#include "unit.h"

#include <stdlib.h>

#include "agent/counting/tally.h"

#include "trace/layout.h"

#include <string.h>

#define SITES 300 // more than a thread has tallies
#define BLOCKS 3000
#define ROUNDS 200000
#define THREADS_MAX 4

struct agent_config config;

uint32_t os_ticks(void)
{
    return 0;
}

struct model {
    struct held blocks[BLOCKS];
    int64_t live[SITES], highest[SITES], at_recorded_peak[SITES];
    int64_t total, highest_total;
    unsigned large_in_256; // how many blocks may be larger than a step
};

static void assert_near(int64_t value, int64_t expected, int64_t error)
{
    assert_in_range(value - expected + error, 0, 2 * error);
}

static void change(struct model *model, uint32_t site, int64_t bytes)
{
    model->live[site] += bytes;
    model->total += bytes;
    model->highest[site] = MAX(model->highest[site], model->live[site]);
    model->highest_total = MAX(model->highest_total, model->total);
}

// Frees `block` if it is live, and else allocates it. A peak can be recorded before a free, or after an
// allocation.
static void toggle(struct model *model, struct thread_buffer *buffer, struct held *block, uint64_t random)
{
    uint64_t cut = REGION->control.cut, before = REGION->peak.highest;
    bool frees = block->site;
    if (frees) {
        peak_free(buffer, cut, tally_of(buffer, cut, block->site), (int64_t)block->size);
    } else {
        *block = (struct held){.site = 1 + random % (SITES - 1),
                               .size = (random >> 20) % (random >> 56 < model->large_in_256 ? 300000 : 2000)};
        tally_alloc(buffer, cut, block->site, (struct weight){.blocks = 1, .bytes = block->size});
        change(model, block->site, (int64_t)block->size);
    }
    if (REGION->peak.highest != before)
        memcpy(model->at_recorded_peak, model->live, sizeof model->live);
    if (frees) {
        change(model, block->site, -(int64_t)block->size);
        block->site = 0;
    }
}

static void check(const struct model *model, int64_t error)
{
    uint64_t highest = REGION->peak.highest;
    assert_near(stamped_bytes(highest), model->highest_total, error + model->highest_total / 1000);
    assert_int_equal(REGION->peak.live_bytes, model->total);
    for (uint32_t id = 1; id < SITES; id++) {
        const struct site_peak *site = &REGION_ARRAY(struct site_peak, peaks)[id];
        assert_int_equal(site->live_bytes, model->live[id]);
        assert_near(site->peak_bytes, model->highest[id], error);
        assert_near(site_bytes_at_peak(site, highest), model->at_recorded_peak[id], error);
    }
}

static void simulate(unsigned threads, uint64_t seed, unsigned large_in_256)
{
    scoped_free struct model *model = xcalloc(1, sizeof *model);
    model->large_in_256 = large_in_256;
    LAYOUT = layout_for_region(4 * MIB, 1, false);
    REGION = memset(aligned_alloc(4096, LAYOUT.size), 0, LAYOUT.size);
    struct thread_buffer *buffers = REGION_ARRAY(struct thread_buffer, thread_buffers);
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct thread_buffer *buffer = &buffers[next_random(&seed) % threads];
        struct held *block = &model->blocks[next_random(&seed) % BLOCKS];
        bool climbing = round / 7000 % 2;
        if ((block->site == 0) == climbing || next_random(&seed) % 4 == 0)
            toggle(model, buffer, block, next_random(&seed));
        if (next_random(&seed) % 5000 == 0)
            peak_new_tick(buffer);
        REGION->control.cut ^= next_random(&seed) % 3000 == 0;
    }
    for (unsigned i = 0; i < threads; i++)
        peak_publish(&buffers[i], REGION->control.cut, 0, 0);
    check(model, (threads - 1) * PEAK_STEP_MAX);
    free(REGION);
}

TEST(one_thread_gets_exact_figures)
{
    for (uint64_t seed = 1; seed <= 5; seed++) {
        simulate(1, seed, 1);
        simulate(1, seed, 128);
    }
}

TEST(each_further_thread_adds_at_most_a_step)
{
    for (unsigned threads = 2; threads <= THREADS_MAX; threads++) {
        simulate(threads, threads, 1);
        simulate(threads, threads, 128);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_gets_exact_figures),
        cmocka_unit_test(each_further_thread_adds_at_most_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
