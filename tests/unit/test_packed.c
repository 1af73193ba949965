// Each packed form must give back exactly what the plain one holds.
#include "unit.h"

#include "base/id_map.h"
#include "base/packed.h"
#include "report/query.h"
#include "trend/site_series.h"

#include <math.h>

#define WIDTH 11

// Of up to `bits` bits, and either sign.
static int64_t any_number(uint64_t *seed, unsigned bits)
{
    uint64_t word = next_random(seed);
    return bits ? (int64_t)word >> (64 - bits) : 0;
}

TEST(rows_come_back_whatever_their_spread)
{
    for (uint64_t seed = 1, count = 0; count < 1100; count += 128 + count % 3) {
        SCOPED(packed_rows_deinit) struct packed_rows rows = PACKED_ROWS_OF(int64_t[WIDTH]);
        scoped_free int64_t(*plain)[WIDTH] = xcalloc(count, sizeof *plain);
        for (size_t row = 0; row < count; row++) {
            for (unsigned bytes = 0; bytes <= 8; bytes++)
                plain[row][bytes] = any_number(&seed, 8 * bytes);
            plain[row][9] = row % 300 ? INT64_MAX : INT64_MIN;
            plain[row][10] = INT64_MIN + (int64_t)row;
            packed_rows_add(&rows, plain[row]);
        }
        assert_int_equal(rows.count, count);
        for (size_t row = 0; row < count; row++) {
            int64_t read[WIDTH];
            packed_rows_read(&rows, row, read);
            assert_memory_equal(read, plain[row], sizeof read);
        }
    }
}

TEST(a_site_has_the_points_of_a_plain_series)
{
    static const uint32_t ids[] = {1, 2, 15, 16, 17, 2000001, UINT32_MAX};
    SCOPED(site_series_deinit) struct site_series all = {0};
    struct series plain[COUNT_OF(ids)] = {0};
    for (uint64_t seed = 2, sample = 0; sample < 3000; sample++) {
        for (unsigned i = 0; i < COUNT_OF(ids); i++) {
            int64_t value =
                next_random(&seed) % 8 < i ? any_number(&seed, 9 * i) : (int64_t)series_last(&plain[i]);
            series_add(&plain[i], (int64_t)sample, (double)value);
            site_series_add(&all, ids[i], (int64_t)sample, value);
            SCOPED(series_deinit) struct series read = site_series_get(&all, ids[i]);
            assert_int_equal(read.points.count, plain[i].points.count);
            if (read.points.count)
                assert_memory_equal(read.points.items, plain[i].points.items,
                                    read.points.count * sizeof *read.points.items);
        }
    }
    assert_int_equal(site_series_get(&all, 3).points.count + site_series_get(&all, 99).points.count, 0);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        series_deinit(&plain[i]);
}

TEST(ids_are_found_by_hashes_that_collide)
{
    SCOPED(id_map_deinit) struct id_map map = {0};
    for (uint64_t id = 1; id < 3000; id += 1 + id % 2)
        id_map_put(&map, id << 6, (uint32_t)id);
    for (uint64_t id = 0; id < 3000; id++)
        assert_int_equal(id_map_get(&map, id << 6), id % 2 ? id : 0);
}

static const struct column columns[] = {{.key = "bytes", .type = COLUMN_BYTES},
                                        {.key = "rate", .type = COLUMN_RATE},
                                        {.key = "label", .type = COLUMN_TEXT},
                                        {.key = "group", .type = COLUMN_ID, .groups = true}};

static struct table make_table(bool packed, const struct query *query)
{
    struct table table = {0};
    table_add_columns(&table, columns, COUNT_OF(columns));
    if (packed)
        table_pack(&table);
    for (uint64_t seed = 3, row = 0; row < 700; row++)
        TABLE_ROW(&table, NUMBER(any_number(&seed, 6)),
                  REAL(row % 9 ? (double)any_number(&seed, 20) / 8 : NAN),
                  TEXT(columns[next_random(&seed) % 3].key), NUMBER(row % 5 ? UNKNOWN : (int64_t)row / 20));
    assert_true(query_apply(&(struct query){.limit = 650, .order = &columns[1], .packed = true}, &table));
    assert_true(query_apply(query, &table));
    return table;
}

TEST(a_packed_table_answers_a_query_as_a_plain_one_does)
{
    for (unsigned i = 0; i < 64; i++) {
        struct query query = {.order = &columns[i % 4],
                              .reversed = i & 4,
                              .matching = i & 8 ? "te" : NULL,
                              .limit = i & 16 ? 25 : QUERY_ALL,
                              .packed = i & 32};
        scoped_table struct table plain = make_table(false, &query), packed = make_table(true, &query);
        assert_int_equal(packed.packed != NULL, query.packed);
        assert_int_equal(packed.total_rows, plain.total_rows);
        assert_int_equal(table_rows(&packed), table_rows(&plain));
        for (size_t row = 0; row < table_rows(&plain); row++) {
            union cell cells[COUNT_OF(columns)];
            table_read_row(&packed, row, cells);
            assert_memory_equal(cells, table_row(&plain, row), sizeof cells);
        }
    }
}

static void name_two_frames(struct stack *stack)
{
    vec_push(&stack->frames, (struct frame){.function = "xmalloc", .wrapper = true});
    vec_push(&stack->frames, (struct frame){.function = "parse", .file = "src/parse.c", .line = 7});
}

TEST(only_asking_for_its_frames_keeps_a_stack_named)
{
    SCOPED(stack_deinit) struct stack stack = {.name = name_two_frames};
    assert_string_equal(stack_location(&stack), "parse (parse.c:7)");
    assert_string_equal(stack_blame(&stack)->file, "src/parse.c");
    assert_true(stack_matches(&stack, "XMALLOC"));
    assert_null(stack.frames.items);
    const struct frame *frames = stack_frames(&stack)->items;
    assert_false(stack_matches(&stack, "free"));
    assert_ptr_equal(stack_blamed(&stack), &frames[1]);
    assert_int_equal(stack.frames.count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_back_whatever_their_spread),
        cmocka_unit_test(a_site_has_the_points_of_a_plain_series),
        cmocka_unit_test(ids_are_found_by_hashes_that_collide),
        cmocka_unit_test(a_packed_table_answers_a_query_as_a_plain_one_does),
        cmocka_unit_test(only_asking_for_its_frames_keeps_a_stack_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
