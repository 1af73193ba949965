#include "unit.h"

#include "report/query.h"

#include <string.h>

static const struct column columns[] = {
    {.key = "live_bytes", .title = "LIVE", .type = COLUMN_BYTES, .words = "size"},
    {.key = "label", .title = "LABEL", .type = COLUMN_TEXT},
};
static const struct vocabulary vocabulary = {.columns = columns, .column_count = COUNT_OF(columns)};

TEST(quotes_and_comments)
{
    scoped_words word_list words = {0};
    struct error err;
    assert_true(words_split(" sites  matching 'a b' it's # rest", &words, &err));
    assert_int_equal(words.count, 4);
    assert_string_equal(words.items[2], "a b");
    assert_string_equal(words.items[3], "it's");
    assert_false(words_split("matching \"open", &words, &err));
}

TEST(a_name_comes_first_or_means_nothing_else)
{
    static const struct {
        const char *line, *name, *order;
    } cases[] = {{"label", "label", ""},
                 {"by label", "", "label"},
                 {"later label", "later", "label"},
                 {"label by size", "label", "live_bytes"},
                 {"5 label", "", "label"},
                 {"5 later", "later", ""},
                 {"matching later", "", ""}};
    struct vocabulary named = vocabulary;
    named.names = "label later";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_words word_list words = {0};
        scoped_table struct table notes = {0};
        struct query query = {0};
        struct error err;
        assert_true(words_split(cases[i].line, &words, &err));
        assert_true(query_parse(&query, words.items, words.count, &named, &notes, &err));
        assert_string_equal(query.name ?: "", cases[i].name);
        assert_string_equal(query.order ? query.order->key : "", cases[i].order);
        assert_int_equal(notes.notes.count, 0);
    }
}

TEST(the_word_after_by_or_matching_is_no_keyword)
{
    char *words[] = {"matching", "gc", "by", "the", "gc", "like", "by", "GC", "gc"};
    assert_int_equal(query_find_keyword(words, COUNT_OF(words), 0, "last gc"), 7);
    assert_int_equal(query_find_keyword(words, COUNT_OF(words), 8, "gc"), 8);
    assert_int_equal(query_find_keyword(words, 7, 0, "gc"), 7);
}

TEST(any_sentence_is_a_query_or_a_usage_error)
{
    static const char *const pieces[] = {"by",  "size", "LABEL", "like", "all", "7",
                                         "the", "full", "'",     "\xff", "#"};
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        char line[128] = "";
        for (size_t i = 0, used = 0; i < round % 8; i++)
            used += (size_t)snprintf(line + used, sizeof line - used, "%s ",
                                     pieces[next_random(&seed) % COUNT_OF(pieces)]);
        scoped_words word_list words = {0};
        scoped_table struct table notes = {0};
        struct query query = {.limit = 25};
        struct error err;
        if (words_split(line, &words, &err) &&
            query_parse(&query, words.items, words.count, &vocabulary, &notes, &err))
            assert_true(query.limit == 25 || query.limit == 7 || query.limit == QUERY_ALL);
        else
            assert_int_equal(err.kind, ERROR_USAGE);
    }
}

TEST(rows_are_filtered_sorted_and_cut)
{
    for (uint64_t seed = 2, round = 0; round < 300; round++) {
        scoped_table struct table table = {0};
        table_add_columns(&table, columns, COUNT_OF(columns));
        size_t matching = 0;
        int64_t largest = UNKNOWN;
        for (size_t row = 0; row < round % 40; row++) {
            int64_t bytes = next_random(&seed) % 5 ? (int64_t)(next_random(&seed) % 20) - 5 : UNKNOWN;
            bool wanted = next_random(&seed) % 2;
            TABLE_ROW(&table, NUMBER(bytes), TEXT(wanted ? "a Needle" : "hay"));
            matching += wanted;
            largest = wanted ? MAX(largest, bytes) : largest;
        }
        assert_true(
            query_apply(&(struct query){.limit = 10, .order = &columns[0], .matching = "neeDLE"}, &table));
        assert_int_equal(table.total_rows, matching);
        assert_int_equal(table_rows(&table), MIN(matching, 10));
        for (size_t row = 0; row < table_rows(&table); row++)
            assert_true(row ? table_row(&table, row)[0].number <= table_row(&table, row - 1)[0].number
                            : table_row(&table, 0)[0].number == largest);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_and_comments),
        cmocka_unit_test(a_name_comes_first_or_means_nothing_else),
        cmocka_unit_test(the_word_after_by_or_matching_is_no_keyword),
        cmocka_unit_test(any_sentence_is_a_query_or_a_usage_error),
        cmocka_unit_test(rows_are_filtered_sorted_and_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
