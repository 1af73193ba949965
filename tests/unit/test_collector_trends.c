// The verdict on a JVM's heap, from the counters of a model that collects twice a second.
#include "analysis/collector_trends.h"

#include "base/checked.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define TICK_MS 500
#define PROMOTED_BYTES MIB // by each collection

struct jvm {
    struct collector_state state;
    struct collector_trends trends;
    struct series clock;
    int64_t samples;
};

static struct jvm jvm_of(int64_t limit_mib)
{
    return (struct jvm){.state = {.kind = COLLECTOR_OF_HEAP, .limit_bytes = limit_mib << 20}};
}

static void jvm_deinit(struct jvm *jvm)
{
    collector_trends_deinit(&jvm->trends);
    series_deinit(&jvm->clock);
}

static struct judgement collect(struct jvm *jvm, int64_t floor_bytes)
{
    int64_t sample = jvm->samples++, now_ms = sample * TICK_MS;
    jvm->state.collections++;
    jvm->state.floor_bytes = floor_bytes;
    series_add(&jvm->clock, sample, (double)now_ms);
    collector_trends_add(&jvm->trends, &jvm->state, sample, now_ms);
    return collector_trends_judge(&jvm->trends, &jvm->clock, (struct stretch){0, jvm->samples}, now_ms);
}

// Runs `count` young collections, and returns the verdict after the last.
static struct judgement promote(struct jvm *jvm, int count)
{
    while (--count)
        collect(jvm, jvm->state.floor_bytes + PROMOTED_BYTES);
    return collect(jvm, jvm->state.floor_bytes + PROMOTED_BYTES);
}

// A full collection that leaves the old generation full.
static struct judgement overflow(struct jvm *jvm)
{
    jvm->state.old_collections++;
    return collect(jvm, UNKNOWN);
}

static void assert_growing(struct judgement judgement, bool provisional)
{
    assert_int_equal(judgement.verdict, VERDICT_GROWING);
    assert_int_equal(collector_trends_is_provisional(&judgement), provisional);
    assert_int_equal(strstr(judgement.reason, "may be garbage") != NULL, provisional);
}

static void far_from_the_limit_a_climb_waits_for_an_old_collection(void **state)
{
    (void)state;
    SCOPED(jvm_deinit) struct jvm jvm = jvm_of(4096);
    for (int i = 0; i < 100; i++)
        assert_int_equal(promote(&jvm, 1).verdict, VERDICT_UNKNOWN);
    jvm.state.old_collections++;
    assert_growing(promote(&jvm, 4), false);
}

static void an_old_collection_during_the_start_tests_no_later_climb(void **state)
{
    (void)state;
    SCOPED(jvm_deinit) struct jvm jvm = jvm_of(4096);
    promote(&jvm, 2);
    jvm.state.old_collections++;
    assert_int_equal(promote(&jvm, 40).verdict, VERDICT_UNKNOWN);
}

static void near_the_limit_a_climb_is_provisional_until_an_old_collection_has_shown(void **state)
{
    (void)state;
    for (int leaks = 0; leaks < 2; leaks++) {
        SCOPED(jvm_deinit) struct jvm jvm = jvm_of(256);
        assert_growing(promote(&jvm, 40), true);
        jvm.state.old_collections++;
        assert_growing(promote(&jvm, 2), true); // it has freed nothing yet
        if (leaks) {
            assert_growing(promote(&jvm, 2), false);
            continue;
        }
        jvm.state.floor_bytes = 6 * MIB;
        for (int i = 0; i < 30; i++)
            assert_int_not_equal(promote(&jvm, 1).verdict, VERDICT_GROWING);
    }
}

static void a_leak_that_has_filled_the_old_generation_is_never_steady(void **state)
{
    (void)state;
    SCOPED(jvm_deinit) struct jvm jvm = jvm_of(96), attached_late = jvm_of(96);
    promote(&jvm, 64);
    assert_growing(overflow(&jvm), true);
    for (int mib = 65; mib < 96; mib++) {
        assert_growing(overflow(&jvm), false);
        assert_int_equal(overflow(&attached_late).verdict, VERDICT_UNKNOWN);
    }
    assert_non_null(strstr(overflow(&attached_late).reason, "old generation full"));
    for (int i = 0; i < 32; i++)
        overflow(&jvm);
    assert_int_equal(overflow(&jvm).verdict, VERDICT_UNKNOWN); // at that rate it would have failed by now
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(far_from_the_limit_a_climb_waits_for_an_old_collection),
        cmocka_unit_test(an_old_collection_during_the_start_tests_no_later_climb),
        cmocka_unit_test(near_the_limit_a_climb_is_provisional_until_an_old_collection_has_shown),
        cmocka_unit_test(a_leak_that_has_filled_the_old_generation_is_never_steady),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
