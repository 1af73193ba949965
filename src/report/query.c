#include "report/query.h"

#include "base/map.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <string.h>

#define GROUP_ROWS 4 // more could push every other row off the screen

#define BY "by"
#define ARTICLES "the their its"
#define ALL "all everything"
#define MATCHING "matching match like"
#define FULL "full long unellipsized"
#define REVERSED "reversed reverse ascending"
#define FILLER                                                                                         \
    "a an the and of in on to for with their its them it me my us i we you if would could will can "   \
    "please thanks thank kindly show list give print display see want only just top first largest "    \
    "biggest most sorted ordered sort order descending rows row entries name names that which are is " \
    "size sizes report ,"

static const struct column *column_named(const struct vocabulary *vocabulary, const char *word)
{
    const struct column *end = vocabulary->columns + vocabulary->column_count;
    for (const struct column *column = vocabulary->columns; column < end; column++)
        if (column->type < COLUMN_FRAMES && (word_in(word, column->key) || word_in(word, column->words)))
            return column;
    for (const struct column *column = vocabulary->columns; column < end; column++)
        if (column->type < COLUMN_FRAMES && strcasecmp(word, column->title) == 0)
            return column;
    return NULL;
}

static char *nearest_word(const struct vocabulary *vocabulary, const char *typed, bool columns_only)
{
    scoped_words word_list known = {0};
    for (size_t i = 0; i < vocabulary->column_count; i++) {
        words_split(vocabulary->columns[i].type < COLUMN_FRAMES ? vocabulary->columns[i].key : "", &known,
                    ERROR_LOGGED);
        words_split(vocabulary->columns[i].words ?: "", &known, ERROR_LOGGED);
    }
    words_split(columns_only ? "" : BY " " ALL " " MATCHING " " FULL " " REVERSED, &known, ERROR_LOGGED);
    words_split(columns_only || !vocabulary->keywords ? "" : vocabulary->keywords, &known, ERROR_LOGGED);
    struct nearest nearest = {.typed = typed};
    vec_each (word, &known)
        nearest_offer(&nearest, *word);
    return xstrdup(nearest.best ?: "");
}

// Takes one word that needs no other. False if it means nothing.
static bool take_word(struct query *query, const char *word, const struct vocabulary *vocabulary)
{
    uint64_t number = 0;
    if (word_in(word, vocabulary->keywords))
        return true;
    if (parse_number(word, UINT64_MAX, &number))
        query->limit = number;
    else if (word_in(word, ALL))
        query->limit = QUERY_ALL;
    else if (word_in(word, FULL))
        query->full = true;
    else if (word_in(word, REVERSED))
        query->reversed = true;
    else if (word_in(word, FILLER)) // before the columns: "with their full names" does not sort by name
        return true;
    else if (column_named(vocabulary, word))
        query->order = column_named(vocabulary, word);
    else
        return false;
    return true;
}

// Passes over filler, as in "by the average age". Moves `*at` to the column's word.
static bool take_order(struct query *query, char *const *words, size_t count, size_t *at,
                       const struct vocabulary *vocabulary, struct error *err)
{
    while (++*at < count && !column_named(vocabulary, words[*at]) && word_in(words[*at], ARTICLES))
        continue;
    if (*at == count)
        return error_usage(err, "`by` needs a column after it");
    query->order = column_named(vocabulary, words[*at]);
    if (query->order)
        return true;
    scoped_free char *nearest = nearest_word(vocabulary, words[*at], true);
    return error_usage(err, "there is no column '%s' to sort by", words[*at]) ||
           error_remedy(err, "did you mean %s?", nearest);
}

bool query_parse(struct query *query, char *const *words, size_t count, const struct vocabulary *vocabulary,
                 struct table *notes, struct error *err)
{
    for (size_t at = 0; at < count; at++) {
        bool is_name = !query->name && word_in(words[at], vocabulary->names);
        if (is_name && at == 0) { // the first word is a name even if it is also a keyword
            query->name = words[at];
            continue;
        }
        if (word_in(words[at], BY)) {
            if (!take_order(query, words, count, &at, vocabulary, err))
                return false;
        } else if (word_in(words[at], MATCHING)) {
            if (++at == count)
                return error_usage(err, "`%s` needs some text after it", words[at - 1]);
            query->matching = words[at];
        } else if (word_in(words[at], vocabulary->numbered)) {
            at += at + 1 < count && isdigit((unsigned char)*words[at + 1]);
        } else if (take_word(query, words[at], vocabulary)) {
            continue;
        } else if (is_name) {
            query->name = words[at];
        } else {
            scoped_free char *nearest = nearest_word(vocabulary, words[at], false);
            table_note(notes, "ignored the word '%s'; did you mean %s?", words[at], nearest);
        }
    }
    return true;
}

size_t query_find_keyword(char *const *words, size_t count, size_t from, const char *keywords)
{
    for (size_t at = 0; at < count; at++) {
        if (word_in(words[at], BY)) {
            while (++at < count && word_in(words[at], ARTICLES))
                continue;
        } else if (word_in(words[at], MATCHING)) {
            at++;
        } else if (at >= from && word_in(words[at], keywords)) {
            return at;
        }
    }
    return count;
}

static bool row_matches(const struct table *table, size_t row, const char *text)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        enum column_type type = table->columns.items[i]->type;
        union cell cell = table_cell(table, row, i);
        if (type == COLUMN_TEXT ? cell.text && strcasestr(cell.text, text)
                                : (type == COLUMN_LOCATION || type == COLUMN_FRAMES) && cell.stack &&
                                      stack_matches(cell.stack, text))
            return true;
    }
    return false;
}

struct ranking {
    VEC(uint32_t) rows;
    union cell *keys; // by row
    enum column_type type;
    bool rising;
};

static void ranking_deinit(struct ranking *ranking)
{
    vec_deinit(&ranking->rows);
    free(ranking->keys);
}

// Unknown goes last either way, and ties keep the report's order.
static int compare_rows(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    uint32_t a_row = *(const uint32_t *)left, b_row = *(const uint32_t *)right;
    union cell a = ranking->keys[a_row], b = ranking->keys[b_row];
    enum column_type type = ranking->type;
    bool a_known = cell_is_known(type, a), b_known = cell_is_known(type, b);
    if (!a_known || !b_known)
        return COMPARE(b_known, a_known) ?: COMPARE(a_row, b_row);
    int order = type < COLUMN_REAL   ? COMPARE(a.number, b.number)
                : type < COLUMN_TEXT ? COMPARE(a.real, b.real)
                                     : COMPARE(strcasecmp(a.text, b.text), 0);
    return (ranking->rising ? order : -order) ?: COMPARE(a_row, b_row);
}

static void sort_rows(struct ranking *ranking, enum column_type type, bool rising)
{
    ranking->type = type;
    ranking->rising = rising;
    if (ranking->rows.count)
        qsort_r(ranking->rows.items, ranking->rows.count, sizeof *ranking->rows.items, compare_rows, ranking);
}

struct group {
    size_t rank, rows;
};

// Moves the next few rows of each group up behind its first.
static void keep_groups_together(const struct table *table, size_t column, struct ranking *ranking)
{
    int pid = table_column(table, "pid");
    SCOPED(map_deinit) struct map groups = {0};
    for (size_t rank = 0; rank < ranking->rows.count; rank++) {
        uint32_t row = ranking->rows.items[rank];
        int64_t number = table_cell(table, row, column).number;
        ranking->keys[row].number = (int64_t)(rank * GROUP_ROWS);
        if (number == UNKNOWN)
            continue;
        uint64_t key =
            (uint64_t)(pid < 0 ? 0 : table_cell(table, row, (size_t)pid).number) << 32 ^ (uint64_t)number;
        struct group *group = map_get(&groups, key);
        if (!group) {
            map_put(&groups, key, group = xmalloc(sizeof *group));
            *group = (struct group){.rank = rank};
        }
        if (group->rows < GROUP_ROWS)
            ranking->keys[row].number = (int64_t)(group->rank * GROUP_ROWS + group->rows++);
    }
    if (groups.count)
        sort_rows(ranking, COLUMN_ID, true);
    map_each (entry, &groups)
        free(entry->value);
}

bool query_apply(const struct query *query, struct table *table)
{
    int column = query->order ? table_column(table, query->order->key) : -1;
    bool by_location = column >= 0 && query->order->type == COLUMN_LOCATION;
    size_t rows = table_rows(table);
    SCOPED(ranking_deinit) struct ranking ranking = {.keys = xreallocarray(NULL, rows, sizeof(union cell))};
    for (uint32_t row = 0; row < rows; row++) {
        if ((query->matching || by_location) && !progress_step("naming stacks", row, rows))
            return false;
        if (query->matching && !row_matches(table, row, query->matching))
            continue;
        union cell key = column >= 0 ? table_cell(table, row, (size_t)column) : (union cell)NUMBER(row);
        ranking.keys[row] = by_location && key.stack ? (union cell)TEXT(stack_location(key.stack)) : key;
        vec_push(&ranking.rows, row);
    }
    enum column_type type = column >= 0 ? query->order->type : COLUMN_ID;
    bool rising = column_rises(type) != query->reversed;
    sort_rows(&ranking, type, rising);
    for (size_t i = 0; i < table->columns.count && !rising; i++)
        if (table->columns.items[i]->groups)
            keep_groups_together(table, i, &ranking);
    table_keep_rows(table, ranking.rows.items, MIN(ranking.rows.count, query->limit), query->packed);
    table->total_rows = ranking.rows.count;
    table->order = column >= 0 ? query->order : NULL;
    table->full |= query->full;
    return true;
}
