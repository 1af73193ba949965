// Seeded series of known shapes. Run by hand, it prints the table of doc/leaks.md.
#include "trend/garbage.h"
#include "trend/halves.h"
#include "trend/survival.h"
#include "trend/verdict.h"

#include <math.h>
#include <setjmp.h>

#include <cmocka.h>

#define SERIES_A_SHAPE 200
#define BASE (50.0 * MIB)

static unsigned short seed[3];

static double between(double low, double high)
{
    return low + (high - low) * erand48(seed);
}

// One series's draw of the parameters. Times are shares of the run, and sizes shares of `size`.
struct draw {
    double size, early, middle, period, phase, churn;
};

static double tooth(const struct draw *draw, double at)
{
    return fmod(at / draw->period + draw->phase, 1);
}

static double flat(const struct draw *draw, double at)
{
    (void)at;
    return between(0, draw->churn);
}

static double warm_up(const struct draw *draw, double at)
{
    return MIN(1, at / draw->early);
}

static double cache(const struct draw *draw, double at)
{
    return 1 - exp(-at / draw->early);
}

static double capped_cache(const struct draw *draw, double at)
{
    return MIN(1, at / draw->middle);
}

static double sawtooth(const struct draw *draw, double at)
{
    return tooth(draw, at);
}

static double spike(const struct draw *draw, double at)
{
    return fabs(at - draw->phase) < draw->early / 4 ? 1 : 0;
}

static double step(const struct draw *draw, double at)
{
    return at > draw->phase ? 1 : 0;
}

static double leak(const struct draw *draw, double at)
{
    (void)draw;
    return at;
}

static double leak_after_warm_up(const struct draw *draw, double at)
{
    return at + 3 * warm_up(draw, at);
}

static double leak_in_churn(const struct draw *draw, double at)
{
    return at + flat(draw, at);
}

static double leak_in_sawtooth(const struct draw *draw, double at)
{
    return at + draw->churn * fmod(4 * at / draw->period + draw->phase, 1);
}

static double leak_with_spike(const struct draw *draw, double at)
{
    return at + 3 * (fabs(at - draw->phase) < draw->early / 10);
}

static double leak_in_steps(const struct draw *draw, double at)
{
    return at - fmod(at + draw->phase, draw->period / 3);
}

static double late_leak(const struct draw *draw, double at)
{
    return MAX(0, at - draw->middle) / (1 - draw->middle);
}

static const struct shape {
    const char *name;
    double (*value)(const struct draw *draw, double at);
    bool leaks;
} shapes[] = {
    {"churn alone", flat, false},
    {"warm-up", warm_up, false},
    {"cache that levels off", cache, false},
    {"cache that hits its cap", capped_cache, false},
    {"sawtooth", sawtooth, false},
    {"one spike", spike, false},
    {"one step", step, false},
    {"plain leak", leak, true},
    {"leak after warm-up", leak_after_warm_up, true},
    {"leak under churn", leak_in_churn, true},
    {"leak under a sawtooth", leak_in_sawtooth, true},
    {"leak with a spike", leak_with_spike, true},
    {"leak in steps", leak_in_steps, true},
    {"leak that begins late", late_leak, true},
};

struct history {
    struct series clock, values, resident;
    int64_t samples;
    double telling_bytes, sample_bytes;
};

static void history_add(struct history *history, double value)
{
    series_add(&history->clock, history->samples, 1000.0 * (double)history->samples);
    series_add(&history->values, history->samples++, value);
}

static void history_deinit(struct history *history)
{
    series_deinit(&history->clock);
    series_deinit(&history->values);
    series_deinit(&history->resident);
}

static struct evidence evidence_of(const struct history *history, const struct series *const *values)
{
    return (struct evidence){.clock = &history->clock,
                             .parts = values,
                             .part_count = 1,
                             .stretch = {0, history->samples},
                             .least_bytes = 256,
                             .telling_bytes = history->telling_bytes,
                             .sample_bytes = history->sample_bytes,
                             .resident = history->resident.points.count ? &history->resident : NULL};
}

static struct judgement judge(const struct history *history)
{
    const struct series *values = &history->values;
    struct evidence evidence = evidence_of(history, &values);
    return verdict_judge(&evidence);
}

struct errors {
    int ours, halves;
};

static void try_one(const struct shape *shape, int samples, struct errors *errors)
{
    struct draw draw;
    draw.size = BASE * exp(between(log(0.02), log(4)));
    draw.early = between(0.02, 0.3);
    draw.middle = between(0.3, 0.8);
    draw.period = between(0.02, 0.45);
    draw.phase = between(0, 1);
    draw.churn = between(0.5, 2);
    double noise = between(0, 0.03);
    SCOPED(history_deinit) struct history history = {0};
    SCOPED(halves_deinit) struct halves halves = {0};
    for (int i = 0; i < samples; i++) {
        double value = shape->value(&draw, (double)i / samples);
        value = round(BASE + draw.size * (value + between(0, noise)));
        history_add(&history, value);
        halves_add(&halves, (uint64_t)value / KIB);
    }
    struct comparison comparison;
    assert_true(halves_compare(&halves, &(struct halves_rule){5, 40, 90, 1}, &comparison));
    errors->halves += (comparison.percent > 5) != shape->leaks;
    errors->ours += (judge(&history).verdict == VERDICT_GROWING) != shape->leaks;
}

struct rates {
    double false_alarms, misses;
};

static struct rates try_all(int fewest, int most)
{
    struct errors totals[2] = {0};
    int counts[2] = {0};
    seed[0] = (unsigned short)strtoul(getenv("SEED") ?: "1", NULL, 10);
    print_message("wrong verdicts in %d series of %d to %d samples: trend, two halves\n", SERIES_A_SHAPE,
                  fewest, most);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct errors errors = {0};
        for (int i = 0; i < SERIES_A_SHAPE; i++)
            try_one(shape, (int)exp(between(log(fewest), log(most))), &errors);
        print_message("%-26s %4d %4d\n", shape->name, errors.ours, errors.halves);
        totals[shape->leaks].ours += errors.ours;
        totals[shape->leaks].halves += errors.halves;
        counts[shape->leaks] += SERIES_A_SHAPE;
    }
    for (int leaks = 0; leaks < 2; leaks++)
        print_message("%-26s %3.1f%% %3.1f%%\n", leaks ? "misses" : "false alarms",
                      100.0 * totals[leaks].ours / counts[leaks],
                      100.0 * totals[leaks].halves / counts[leaks]);
    return (struct rates){(double)totals[0].ours / counts[0], (double)totals[1].ours / counts[1]};
}

static void false_alarms_and_misses_are_each_under_2_percent(void **state)
{
    (void)state;
    struct rates rates = try_all(300, 5000);
    assert_true(rates.false_alarms < 0.02 && rates.misses < 0.02);
}

static void a_short_history_raises_no_more_false_alarms(void **state)
{
    (void)state;
    assert_true(try_all(30, 120).false_alarms < 0.02);
}

static void too_few_samples_are_unknown_and_then_the_rate_is_exact(void **state)
{
    (void)state;
    for (int sign = -1; sign <= 1; sign += 2) {
        SCOPED(history_deinit) struct history history = {0};
        for (int i = 1; i < 200; i++) {
            history_add(&history, BASE + sign * 500 * i);
            struct judgement judgement = judge(&history);
            enum verdict known = sign > 0 ? VERDICT_GROWING : VERDICT_SHRINKING;
            assert_int_equal(judgement.verdict, i < VERDICT_SAMPLES_MIN ? VERDICT_UNKNOWN : known);
            assert_true(i < VERDICT_SAMPLES_MIN ? isnan(judgement.bytes_per_s)
                                                : judgement.bytes_per_s == sign * 500);
        }
    }
}

static void a_rise_of_little_is_unknown_until_it_tells(void **state)
{
    (void)state;
    SCOPED(history_deinit) struct history history = {.telling_bytes = 10000};
    for (int i = 1; i <= 200; i++) {
        history_add(&history, 100 * i);
        if (i % 100 == 0)
            assert_int_equal(judge(&history).verdict, i == 100 ? VERDICT_UNKNOWN : VERDICT_GROWING);
    }
}

static void a_climb_with_a_bite_out_of_it_is_not_steady(void **state)
{
    (void)state;
    SCOPED(history_deinit) struct history history = {0};
    for (int i = 0; i < 400; i++)
        history_add(&history, BASE + 1000.0 * (i < 160 ? i + 500 : i));
    assert_int_equal(judge(&history).verdict, VERDICT_UNKNOWN);
}

static void a_short_climb_through_collections_is_not_steady(void **state)
{
    (void)state;
    // The RSS of a Node.js server that leaks 100K a second.
    static const double kib[] = {83000, 83052, 83168, 83272, 83388, 83496, 83004, 84032,
                                 82848, 83144, 83324, 83560, 83780, 83980, 84216, 84708};
    SCOPED(history_deinit) struct history history = {0};
    for (size_t i = 0; i < COUNT_OF(kib); i++)
        history_add(&history, kib[i] * KIB);
    assert_int_equal(judge(&history).verdict, VERDICT_UNKNOWN);
}

static void churn_is_seldom_anything_but_steady(void **state)
{
    (void)state;
    int others = 0;
    for (int round = 0; round < 1000; round++) {
        SCOPED(history_deinit) struct history history = {0};
        for (int i = 0; i < 16 + round / 4; i++)
            history_add(&history, BASE + between(0, MIB));
        others += judge(&history).verdict != VERDICT_STEADY;
    }
    print_message("not steady: %d of 1000\n", others);
    assert_in_range(others, 0, 30);
}

static void a_few_sampled_blocks_that_stay_are_not_steady(void **state)
{
    (void)state;
    for (int blocks = 1; blocks <= 100; blocks += 99) { // as many as 100 at once are a real step
        SCOPED(history_deinit) struct history history = {.sample_bytes = 512 * KIB};
        for (int i = 0; i < 60; i++)
            history_add(&history, (1 + blocks * (i > 50)) * history.sample_bytes);
        assert_int_equal(judge(&history).verdict, blocks == 1 ? VERDICT_UNKNOWN : VERDICT_STEADY);
    }
}

static void a_rough_estimate_that_doubles_is_not_steady(void **state)
{
    (void)state;
    static const int blocks[] = {3, 6, 5, 7, 6, 9, 8, 12, 11, 14, 13, 12};
    for (int base = 0; base <= 1000; base += 1000) { // beside a thousand blocks, the same rise is noise
        SCOPED(history_deinit) struct history history = {.sample_bytes = 512 * KIB};
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            history_add(&history, (base + blocks[i]) * history.sample_bytes);
        assert_int_equal(judge(&history).verdict, base ? VERDICT_STEADY : VERDICT_UNKNOWN);
    }
}

static void a_month_fits_and_its_last_hour_is_still_seen(void **state)
{
    (void)state;
    SCOPED(history_deinit) struct history history = {0};
    for (int i = 0; i < 30 * 86400; i++)
        history_add(&history, BASE + between(0, MIB));
    assert_int_equal(judge(&history).verdict, VERDICT_STEADY);
    for (int i = 0; i < 3600; i++)
        history_add(&history, BASE + between(0, MIB) + 2000.0 * i);
    assert_true(history.values.points.capacity <= SERIES_POINTS_MAX);
    struct judgement judgement = judge(&history);
    assert_int_equal(judgement.verdict, VERDICT_GROWING);
    assert_in_range(judgement.bytes_per_s, 1800, 2200);
}

static void thinning_keeps_the_mean_and_the_lowest_value(void **state)
{
    (void)state;
    SCOPED(series_deinit) struct series series = {0};
    double sum = 0, low = INFINITY, value = 1;
    for (int i = 0; i < 100000; i++) {
        value = erand48(seed) < 0.3 ? between(1, 1e6) : value;
        series_add(&series, i, value);
        sum += value;
        low = MIN(low, value);
    }
    struct window whole = {0};
    series_windows(&series, (struct stretch){0, 100000}, &whole, 1);
    assert_true(whole.low == low && fabs(whole.mean - sum / 100000) < 1e-3);
}

static void spikes_do_not_hide_a_short_climb(void **state)
{
    (void)state;
    SCOPED(history_deinit) struct history history = {0};
    for (int i = 0; i < 16; i++)
        history_add(&history, BASE + 400000.0 * i + (i == 6 || i == 10 || i == 15 ? 200.0 * MIB : 0));
    assert_int_equal(judge(&history).verdict, VERDICT_GROWING);
}

// The capacity of a buffer that grows by `factor` whenever it is full.
static double capacity_for(double bytes, double factor)
{
    return MIB * pow(factor, ceil(log(fmax(1, bytes / MIB)) / log(factor)));
}

static void a_buffer_that_is_enlarged_grows_until_its_next_step_is_overdue(void **state)
{
    (void)state;
    for (int quarters = 5; quarters <= 8; quarters++) {
        double factor = quarters / 4.0;
        SCOPED(history_deinit) struct history history = {0};
        for (int i = 0; i < 3000; i++) {
            history_add(&history, capacity_for(100.0 * KIB * MIN(i, 1000), factor));
            if (i < 100 || i > 1000 || i % 10)
                continue;
            struct judgement judgement = judge(&history);
            assert_int_equal(judgement.verdict, VERDICT_GROWING);
            assert_in_range(judgement.bytes_per_s, 60 * KIB, 170 * KIB);
        }
        assert_int_equal(judge(&history).verdict, VERDICT_STEADY);
    }
}

static void rss_tells_whether_a_doubled_buffer_is_still_filling(void **state)
{
    (void)state;
    // We attach when it holds 10 of 16 MiB, and count it from its first doubling.
    SCOPED(history_deinit) struct history filling = {0}, stopped = {0};
    for (int i = 0; i < 45; i++) {
        double bytes = (10.0 + i) * MIB, counted = bytes > 16 * MIB ? capacity_for(bytes, 2) : 0;
        series_add(&filling.resident, i, BASE + bytes);
        series_add(&stopped.resident, i, BASE + fmin(bytes, 40 * MIB));
        history_add(&filling, counted);
        history_add(&stopped, counted);
        if (i == 20)
            assert_int_equal(judge(&filling).verdict, VERDICT_UNKNOWN);
    }
    assert_int_equal(judge(&filling).verdict, VERDICT_GROWING);
    assert_in_range(judge(&filling).bytes_per_s, 0.9 * MIB, 1.1 * MIB);
    assert_int_equal(judge(&stopped).verdict, VERDICT_STEADY);
}

static struct judgement judge_garbage(const struct history *history, struct collections_seen collections)
{
    const struct series *values = &history->values;
    struct evidence evidence = evidence_of(history, &values);
    return garbage_judge(&evidence, collections);
}

static void garbage_never_grows_and_a_leak_among_it_is_found(void **state)
{
    (void)state;
    for (int period = 7; period < 100; period += 13) {
        SCOPED(history_deinit) struct history garbage = {0}, leak = {0}, both = {0};
        struct collections_seen seen = {0};
        for (int i = 0; i < 14 * period; i++) {
            int count = i / period;
            seen =
                (struct collections_seen){.latest = count ? count * period : -1, .count = count, .due = true};
            seen.latest_old = seen.latest;
            history_add(&garbage, 80000.0 * (i % period));
            history_add(&leak, 20000.0 * i);
            history_add(&both, 80000.0 * (i % period) + 20000.0 * i);
            if (count < 12) // what stays may only have been promoted
                assert_int_not_equal(judge_garbage(&both, seen).verdict, VERDICT_GROWING);
            assert_int_not_equal(judge_garbage(&garbage, seen).verdict, VERDICT_GROWING);
            assert_int_equal(judge_garbage(&leak, seen).verdict,
                             count && i + 1 >= VERDICT_SAMPLES_MIN ? VERDICT_GROWING : VERDICT_UNKNOWN);
        }
        assert_int_equal(judge_garbage(&garbage, seen).verdict, VERDICT_STEADY);
        assert_int_equal(judge_garbage(&both, seen).verdict, VERDICT_GROWING);
        assert_in_range(judge_garbage(&both, seen).bytes_per_s, 15000, 25000);
        assert_int_equal(judge_garbage(&leak, (struct collections_seen){.latest = -1}).verdict,
                         VERDICT_GROWING);
    }
}

static double survivors(double (*held)(const struct draw *draw, double at), struct draw draw)
{
    struct survival survival;
    assert_true(survival_init(&survival, 1e6, 1000));
    for (int born = 0; born < 1000; born++)
        survival_add(&survival, 1e6 - 1000.0 * born,
                     1e5 * (held(&draw, (born + 1) / 1000.0) - held(&draw, born / 1000.0)));
    return survival_rate(&survival);
}

static void ages_tell_a_leak_from_a_cache(void **state)
{
    (void)state;
    assert_in_range(survivors(leak, (struct draw){0}), 99, 101);
    assert_true(survivors(cache, (struct draw){.early = 0.5}) == 0);
    assert_true(survivors(capped_cache, (struct draw){.middle = 0.7}) == 0);
    assert_false(survival_init(&(struct survival){0}, 1e6, 2e5));
}

static void halves_match_the_plain_sums_and_stay_bounded(void **state)
{
    (void)state;
    SCOPED(halves_deinit) struct halves halves = {0};
    struct halves_rule rule = {5, 40, 90, 20};
    struct comparison result;
    for (uint64_t n = 1; n <= 1000000; n++) {
        halves_add(&halves, 1000 + 2 * (n - 1));
        uint64_t a = n * 40 / 100, b = n * 90 / 100, m = a + (b - a) / 2,
                 slack = n <= HALVES_SUMS_MAX ? n / 4096 * 2 : n / 1000;
        assert_int_equal(halves_compare(&halves, &rule, &result), m - a >= 20);
        if (m - a >= 20) {
            assert_in_range(result.first, 1000 + a + m - 1 - slack, 1000 + a + m - 1);
            assert_in_range(result.second, 1000 + m + b - 1 - slack, 1000 + m + b - 1);
        }
    }
    assert_true(halves.sums.capacity <= HALVES_SUMS_MAX);
    assert_true(result.percent == 100.0 * (double)(result.second - result.first) / (double)result.second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(false_alarms_and_misses_are_each_under_2_percent),
        cmocka_unit_test(a_short_history_raises_no_more_false_alarms),
        cmocka_unit_test(too_few_samples_are_unknown_and_then_the_rate_is_exact),
        cmocka_unit_test(a_rise_of_little_is_unknown_until_it_tells),
        cmocka_unit_test(a_climb_with_a_bite_out_of_it_is_not_steady),
        cmocka_unit_test(a_short_climb_through_collections_is_not_steady),
        cmocka_unit_test(churn_is_seldom_anything_but_steady),
        cmocka_unit_test(a_few_sampled_blocks_that_stay_are_not_steady),
        cmocka_unit_test(a_rough_estimate_that_doubles_is_not_steady),
        cmocka_unit_test(a_month_fits_and_its_last_hour_is_still_seen),
        cmocka_unit_test(thinning_keeps_the_mean_and_the_lowest_value),
        cmocka_unit_test(spikes_do_not_hide_a_short_climb),
        cmocka_unit_test(a_buffer_that_is_enlarged_grows_until_its_next_step_is_overdue),
        cmocka_unit_test(rss_tells_whether_a_doubled_buffer_is_still_filling),
        cmocka_unit_test(garbage_never_grows_and_a_leak_among_it_is_found),
        cmocka_unit_test(ages_tell_a_leak_from_a_cache),
        cmocka_unit_test(halves_match_the_plain_sums_and_stay_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
