#include "agent/counting/throttle.h"
#include "trace/counters/auto_sampling.h"

#include "unit.h"

#define STEP_MS 250
#define BUSY_INTERVAL (256 << 10)

// A target as the inspector sees it, with an agent that raises the interval at once.
struct model {
    struct auto_sampling sampling;
    struct region_cost cost;
    uint64_t now_ms, interval;
    unsigned changes;
};

// Counting exactly would take `exact_percent` of a core, and sampling at BUSY_INTERVAL a hundredth of that.
static void run(struct model *model, uint64_t ms, double exact_percent)
{
    for (uint64_t end = model->now_ms + ms; model->now_ms < end;) {
        uint64_t before = model->interval;
        model->interval = !before && exact_percent > 5 ? BUSY_INTERVAL : before;
        double exact_ns = exact_percent * STEP_MS * 1e4;
        double share = model->interval ? 0.01 * BUSY_INTERVAL / (double)model->interval : 1;
        model->cost.recording_ns += (uint64_t)(exact_ns * share);
        model->cost.saved_ns += (uint64_t)(exact_ns * (1 - share));
        model->now_ms += STEP_MS;
        model->interval = auto_sampling_update(&model->sampling, model->cost, model->interval, model->now_ms);
        model->changes += model->interval != before;
    }
}

TEST(it_returns_after_two_calm_seconds)
{
    struct model model = {0};
    run(&model, 5000, 100);
    assert_int_equal(model.interval, BUSY_INTERVAL);
    assert_float_equal(model.sampling.cost_percent, 1, 0.01);
    assert_float_equal(model.sampling.exact_cost_percent, 100, 0.01);
    run(&model, 1750, 1);
    assert_int_equal(model.interval, BUSY_INTERVAL);
    run(&model, 250, 1);
    assert_int_equal(model.interval, 0);
}

TEST(a_lighter_load_gets_a_shorter_interval)
{
    struct model model = {0};
    run(&model, 1000, 100);
    run(&model, 10000, 20);
    assert_int_equal(model.interval, BUSY_INTERVAL / 4);
}

TEST(a_load_around_the_limit_does_not_flap)
{
    struct model model = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++)
        run(&model, STEP_MS, 3 + (double)(next_random(&seed) % 400) / 100);
    assert_int_equal(model.interval, THROTTLE_INTERVAL_MIN);
    assert_int_equal(model.changes, 2);
}

TEST(regular_bursts_do_not_flap)
{
    struct model model = {0};
    for (int i = 0; i < 100; i++) {
        run(&model, 1000, 100);
        run(&model, 10000, 0);
    }
    assert_in_range(model.changes, 3, 7);
    run(&model, 64000, 0);
    assert_int_equal(model.interval, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_returns_after_two_calm_seconds),
                                       cmocka_unit_test(a_lighter_load_gets_a_shorter_interval),
                                       cmocka_unit_test(a_load_around_the_limit_does_not_flap),
                                       cmocka_unit_test(regular_bursts_do_not_flap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
