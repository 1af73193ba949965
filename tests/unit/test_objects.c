// Folding recursion, the lists of a heap of objects, and their reports from figures that were saved.
#include "analysis/latest_objects.h"
#include "report/command.h"
#include "symbols/recursion.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static void check_fold(const char *letters, const char *expected)
{
    uint64_t frames[64];
    char folded[64] = "";
    for (size_t i = 0; letters[i]; i++)
        frames[i] = (uint64_t)letters[i];
    for (size_t i = 0, count = repeats_fold(frames, strlen(letters)); i < count; i++)
        folded[i] = (char)frames[i];
    assert_string_equal(folded, expected);
}

static void cycles_are_kept_once(void **state)
{
    (void)state;
    check_fold("", "");
    check_fold("lwwwwm", "lwm");
    check_fold("labababm", "labm");
    check_fold("laabaaababm", "labm");
    check_fold("labacm", "labacm");
}

static void folding_makes_up_no_call_and_keeps_the_ends(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t frames[40] = {0};
        size_t count = 1 + (size_t)rand_r(&seed) % COUNT_OF(frames);
        bool before[4][4] = {0}, after[4][4] = {0};
        for (size_t i = 0; i < count; i++)
            frames[i] = (uint64_t)rand_r(&seed) % 4;
        for (size_t i = 1; i < count; i++)
            before[frames[i - 1]][frames[i]] = true;
        uint64_t first = frames[0], last = frames[count - 1];
        count = repeats_fold(frames, count);
        for (size_t i = 1; i < count; i++)
            after[frames[i - 1]][frames[i]] = true;
        for (size_t i = 0; i < 16; i++)
            assert_true(before[i / 4][i % 4] || !after[i / 4][i % 4]);
        assert_true(frames[0] == first && frames[count - 1] == last);
        assert_int_equal(repeats_fold(frames, count), count);
    }
}

// Each letter is a function.
static void add(struct backtrace_list *list, const char *type, const char *letters, int64_t count,
                int64_t size, double age)
{
    char names[16][2] = {0};
    struct backtrace_stats row = {
        .type = type, .total_count = count, .total_bytes = count * size, .avg_age_gcs = age};
    for (size_t i = 0; letters[i]; i++) {
        names[i][0] = letters[i];
        vec_push(&row.frames, (struct frame){.function = names[i]});
    }
    backtrace_list_add(list, &row);
    vec_deinit(&row.frames);
}

static int open_recording(void **state)
{
    struct inspection *inspection = *state = xmalloc(sizeof *inspection);
    inspection_init(inspection, &(struct inspection_options){.interval_ms = 1000}, ERROR_LOGGED);
    static const struct target_type recorded = {.description = "a recording"};
    struct target *target = target_create(&recorded, 0, NULL);
    inspection_add(inspection, target);
    struct object_stats *latest = objects_latest(target);
    add(&latest->backtraces, "Many", "lwm", 300, 8, 0);
    add(&latest->backtraces, "Many", "lwwwm", 100, 8, 2);
    add(&latest->backtraces, "System.IO.Big", "bm", 20, 500, 1);
    add(&latest->backtraces, "System.IO.Wide", "cm", 1, 900, 0);
    add(&latest->backtraces, "Old", "dm", 2, 16, 9);
    add(&latest->backtraces, "Spread", "em", 1, 16, 0);
    add(&latest->backtraces, "Spread", "Qm", 1, 16, 0);
    type_list_add_live(&latest->types, "Old", 1, 16);
    type_list_add_live(&latest->types, "Old", 1, 16);
    type_list_add_backtraces(&latest->types, &latest->backtraces, 0);
    latest->types_generation = latest->backtraces_generation = 1;
    return 0;
}

static int close_recording(void **state)
{
    inspection_deinit(*state);
    free(*state);
    return 0;
}

static bool run(void **state, const char *line, struct table *table, struct error *err)
{
    return command_run_line(*state, line, (struct command_options){.default_limit = 25}, table, err);
}

static union cell first_cell(const struct table *table, const char *key)
{
    return table_row(table, 0)[table_column(table, key)];
}

static void depths_of_a_recursion_are_one_backtrace(void **state)
{
    scoped_table struct table table = {0};
    assert_true(run(state, "types like many", &table, ERROR_LOGGED));
    assert_int_equal(first_cell(&table, "backtraces").number, 1);
    assert_int_equal(first_cell(&table, "total_count").number, 400);
    assert_int_equal(first_cell(&table, "live_count").number, 0);
    assert_true(first_cell(&table, "avg_age_gcs").real == 0.5);
}

static void sentences_choose_order_and_rows(void **state)
{
    static const struct {
        const char *line, *first;
        size_t rows;
    } cases[] = {
        {"types", "Old", 5},
        {"types ordered by average age", "Old", 5},
        {"types 2 by count if you would", "Many", 2},
        {"types with their full names", "Old", 5},
        {"types all like System.IO by average size", "System.IO.Wide", 2},
        {"types sorted by total bytes", "System.IO.Big", 5},
        {"types AGE count", "Many", 5},
        {"types bt", "Spread", 5},
        {"types by backtraces", "Spread", 5},
        {"backtraces", "System.IO.Big", 6},
        {"backtraces sorted by age", "Old", 6},
        {"backtraces match q unellipsized", "Spread", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_table struct table table = {0};
        assert_true(run(state, cases[i].line, &table, ERROR_LOGGED));
        assert_int_equal(table_rows(&table), cases[i].rows);
        assert_string_equal(first_cell(&table, "type").text, cases[i].first);
        assert_int_equal(table.notes.count, 0);
    }
}

static void a_recording_refuses_what_needs_a_process(void **state)
{
    static const char *const lines[] = {"instances Old", "object 1", "roots 0x1", "history", "bt 4", "reset"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        scoped_table struct table table = {0};
        struct error err;
        assert_false(run(state, lines[i], &table, &err));
        assert_non_null(strstr(error_text(&err).text, "recording"));
    }
}

static void history_derives_only_what_is_known(void **state)
{
    struct object_stats *latest = objects_latest(((struct inspection *)*state)->targets.items[0]);
    struct heap_event event = heap_event_unknown(HEAP_COLLECTION, 1000);
    event.before_bytes = 800;
    event.after_bytes = 200;
    event.heap_bytes = 1000;
    event.after_objects = 5;
    vec_push(&latest->history.events, event);
    latest->polled = true;
    scoped_table struct table table = {0};
    assert_true(run(state, "history", &table, ERROR_LOGGED));
    assert_int_equal(first_cell(&table, "collected_bytes").number, 600);
    assert_true(first_cell(&table, "collected_objects").number == UNKNOWN);
    assert_true(first_cell(&table, "after_percent").real == 20);
    assert_true(isnan(first_cell(&table, "pause_ms").real));
}

#define WITH_RECORDING(test) cmocka_unit_test_setup_teardown(test, open_recording, close_recording)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cycles_are_kept_once),
        cmocka_unit_test(folding_makes_up_no_call_and_keeps_the_ends),
        WITH_RECORDING(depths_of_a_recursion_are_one_backtrace),
        WITH_RECORDING(sentences_choose_order_and_rows),
        WITH_RECORDING(a_recording_refuses_what_needs_a_process),
        WITH_RECORDING(history_derives_only_what_is_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
