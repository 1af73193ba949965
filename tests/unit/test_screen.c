// The screen's parts that need no terminal: the selection, source excerpts, the call tree and completion.
#include "analysis/call_tree.h"
#include "shell/completion.h"
#include "tui/panels/panel.h"
#include "tui/views/source.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static size_t below(size_t limit)
{
    return (size_t)random() % limit;
}

static void the_selection_follows_its_row_and_stays_in_view(void **state)
{
    (void)state;
    static const struct column column = {.key = "id"};
    srandom(1);
    for (int round = 0; round < 2000; round++) {
        uint32_t identities[50];
        size_t rows = 1 + below(COUNT_OF(identities)), turn = below(rows);
        struct listing listing = {.identities = identities};
        table_add_columns(&listing.table, &column, 1);
        for (size_t row = 0; row < rows; row++) {
            identities[row] = (row + turn) % rows;
            TABLE_ROW(&listing.table, NUMBER(row));
        }
        uint64_t wanted = below(60);
        struct place place = {
            .selected = below(60), .height = 1 + below(20), .identity = wanted, .pinned = true};
        place_settle(&place, 60);
        place_follow(&place, &listing);
        assert_in_range(place.selected, place.top, MIN(rows, place.top + place.height) - 1);
        assert_true(wanted >= rows || identities[place.selected] == wanted);
        table_deinit(&listing.table);
    }
}

static void excerpts(void **state)
{
    (void)state;
    struct excerpt excerpt;
    excerpt_cut(&excerpt, "one\r\n\tx\ty\n\nlast", 2);
    assert_int_equal(excerpt.first_line, 1);
    assert_int_equal(excerpt.lines.count, 4);
    assert_string_equal(excerpt.lines.items[0], "one");
    assert_string_equal(excerpt.lines.items[1], "    x   y");
    assert_string_equal(excerpt.lines.items[3], "last");
    excerpt_deinit(&excerpt);
    excerpt_cut(&excerpt, "short\n", UINT32_MAX);
    assert_int_equal(excerpt.lines.count, 0);
}

static void check_tree(const struct call_tree *tree, enum tree_direction direction, int64_t live_bytes)
{
    int64_t own = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct call_node *node = &tree->nodes[i];
        int64_t children = 0, previous = INT64_MAX;
        for (size_t child = i + 1; child < i + node->size; child += tree->nodes[child].size) {
            assert_int_equal(tree->nodes[child].parent, i);
            assert_in_range(tree->nodes[child].total_bytes, 1, previous);
            children += previous = tree->nodes[child].total_bytes;
        }
        assert_true(direction == TREE_CALLEES ? children + node->own_bytes == node->total_bytes
                                              : children <= node->total_bytes);
        own += node->own_bytes;
    }
    assert_int_equal(tree->nodes[0].size, tree->count);
    assert_int_equal(tree->nodes[0].total_bytes, live_bytes);
    assert_int_equal(own, live_bytes);
}

static void trees_add_up_as_sites_come_and_change(void **state)
{
    (void)state;
    static const char *const names[] = {"a", "b", "c", "d"};
    static struct stack stacks[200];
    static const struct target_type recorded = {.description = "a recording"};
    struct target *target = target_create(&recorded, 1, NULL);
    struct stats *stats = &target->snapshot.stats;
    srandom(2);
    for (uint32_t id = 0; id < COUNT_OF(stacks); id++) {
        for (size_t depth = below(6); depth > 0; depth--)
            vec_push(&stacks[id].frames, (struct frame){.function = names[below(4)], .wrapper = !below(5)});
        vec_push(&stats->sites, (struct site_stats){.id = id, .mapping = !below(10), .stack = &stacks[id]});
        vec_each (site, &stats->sites)
            site->live_bytes = below(3) ? (int64_t)below(1000) : 0;
        stats_add_up(stats);
        for (enum tree_direction direction = TREE_CALLEES; direction <= TREE_CALLERS; direction++) {
            scoped_free struct call_tree *tree =
                call_tree_create(target, (struct call_tree_terms){.direction = direction});
            check_tree(tree, direction, stats->live_bytes);
        }
    }
    registry_each (extension, extensions)
        if ((*extension)->forget)
            (*extension)->forget(target);
    target_destroy(target);
}

static void expect_completion(const char *before, const char *typed, const char *only)
{
    scoped_words word_list matches = {0};
    assert_true(completion_find(before, typed, &matches));
    assert_int_equal(matches.count > 0, only != NULL);
    vec_each (match, &matches)
        assert_string_equal(*match, only);
}

static void completions(void **state)
{
    (void)state;
    static const struct column column = {.key = "type", .type = COLUMN_TEXT};
    scoped_table struct table table = {0};
    table_add_columns(&table, &column, 1);
    TABLE_ROW(&table, TEXT("Session"));
    TABLE_ROW(&table, TEXT("Sess\033[2J"));
    completion_learn(&table, 0);
    completion_learn(&table, 1);
    expect_completion("", "SUMM", "summary");
    expect_completion("help ", "summ", "summary");
    expect_completion("sites 5 by ", "live_bl", "live_blocks");
    expect_completion("sites ", "mat", "matching");
    expect_completion("wait ", "e", "exit");
    expect_completion("instances ", "sess", "Session");
    expect_completion("bt ", "", NULL);
    expect_completion("sites matching 'open ", "", NULL);
    scoped_words word_list matches = {0};
    assert_false(completion_find("export pprof ", "", &matches));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_selection_follows_its_row_and_stays_in_view),
        cmocka_unit_test(excerpts),
        cmocka_unit_test(trees_add_up_as_sites_come_and_change),
        cmocka_unit_test(completions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
