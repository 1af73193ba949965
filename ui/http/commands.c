// /PID/COMMAND: every report and control, by its descriptor.
#include "export/format.h"
#include "http/page.h"
#include "http/routes.h"

#include <string.h>

#define PAGE_ROWS 100

bool route_query_words(struct exchange *exchange, word_list *words)
{
    static const struct {
        const char *parameter, *word;
    } clauses[] = {{"limit", NULL}, {"sort", "by"}, {"matching", "matching"}};
    struct error err;
    if (!words_split(exchange->form_words ?: exchange_parameter(exchange, "q") ?: "", words, &err))
        return exchange_error(exchange, &err);
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        const char *value = exchange_parameter(exchange, clauses[i].parameter);
        if (value && clauses[i].word)
            vec_push(words, xstrdup(clauses[i].word));
        if (value)
            vec_push(words, xstrdup(value));
    }
    return true;
}

size_t route_default_limit(const struct exchange *exchange)
{
    return exchange->media == MEDIA_HTML
               ? PAGE_ROWS
               : format_default_limit(exchange->media == MEDIA_TEXT ? FORMAT_TEXT : FORMAT_JSON);
}

static void write_filter(struct exchange *exchange)
{
    static const char *const kept[] = {"q", "sort", "limit", "token"};
    page_print(exchange, "<p><form>");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (exchange_parameter(exchange, kept[i]))
            page_print(exchange, "<input type=hidden name=%t value=\"%t\">", kept[i],
                       exchange_parameter(exchange, kept[i]));
    page_print(exchange, "<input type=search name=matching placeholder=matching value=\"%t\">",
               exchange_parameter(exchange, "matching"));
    page_print(exchange, "<button>filter</button></form></p>\n");
}

static void send_page(struct exchange *exchange, const struct table *table, const struct command *sortable)
{
    page_begin(exchange, MHD_HTTP_OK, table->report);
    if (sortable)
        write_filter(exchange);
    page_table(exchange, table, sortable);
    if (strcmp(table->report, "site") == 0 && table_rows(table) && table_column(table, "id") >= 0)
        page_print(exchange, "<p><a href=\"/%d/at/%d%?\">each live block</a></p>\n", table->pid,
                   (int)table_row(table, 0)[table_column(table, "id")].number);
    page_end(exchange);
}

void route_send_table(struct exchange *exchange, const struct table *table, const struct command *sortable)
{
    if (exchange->media == MEDIA_HTML) {
        send_page(exchange, table, sortable);
        return;
    }
    FILE *out = exchange_answer(exchange, MHD_HTTP_OK, exchange->media);
    exchange->estimated = table->estimated;
    exchange->incomplete = table->incomplete;
    (exchange->media == MEDIA_JSON  ? write_json
     : exchange->media == MEDIA_CSV ? write_csv
                                    : write_text)(out, table);
    for (size_t i = 0; exchange->media == MEDIA_TEXT && i < table->notes.count; i++) {
        scoped_free char *note = cell_format(COLUMN_TEXT, (union cell)TEXT(table->notes.items[i]));
        fprintf(out, "note: %s\n", note);
    }
}

// It judges the very words that will be run, as a parameter can complete a command's name.
static const struct command *permit(struct exchange *exchange, const word_list *words)
{
    struct error err;
    size_t used = 0;
    const struct command *command = command_find(words->items, words->count, &used, &err);
    if (!command) {
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %s; GET /%d/ links what there is",
                      exchange->path, exchange->target->snapshot.pid);
        return NULL;
    }
    exchange->report = command->name;
    if (command->flags & LOCAL) {
        exchange_fail(exchange, MHD_HTTP_FORBIDDEN,
                      "`%s` is not for remote clients; type it at meminspect itself", command->name);
        return NULL;
    }
    const char *reason =
        command->flags & CONTROLS ? "this is a control" : "this stops the process for a moment";
    return !route_needs_post(command) || exchange_needs_method(exchange, true, reason) ? command : NULL;
}

void route_run(struct exchange *exchange, const word_list *words)
{
    const struct command *command = permit(exchange, words);
    if (!command)
        return;
    target_sample(exchange->target);
    struct command_options options = {
        .default_limit = route_default_limit(exchange), .only = exchange->target, .stale = true};
    scoped_table struct table table = {0};
    struct error err;
    pid_t pid = exchange->target->snapshot.pid;
    bool done = command_run(exchange->inspection, words->items, words->count, options, &table, &err);
    exchange->target = route_find_target(exchange->inspection, pid); // `mark` ticks, which may drop it
    if (done)
        route_send_table(exchange, &table,
                         exchange->post || table.record || command->max_args ? NULL : command);
    else
        exchange_error(exchange, &err);
}

bool route_report(struct exchange *exchange, const char *line, struct table *table, struct error *err)
{
    scoped_words word_list words = {0};
    size_t used = 0;
    const struct command *command =
        words_split(line, &words, err) ? command_find(words.items, words.count, &used, err) : NULL;
    if (command && (route_needs_post(command) || command->flags & LOCAL))
        return error_set(err, "`%s` is run only on request", command->name);
    struct command_options options = {.default_limit = QUERY_ALL, .only = exchange->target, .stale = true};
    return command && command_run(exchange->inspection, words.items, words.count, options, table, err);
}

void answer_command(struct exchange *exchange, const char *rest)
{
    scoped_words word_list words = {0};
    scoped_free char *copy = xstrdup(rest);
    for (char *next = copy, *part; (part = strsep(&next, "/"));)
        if (*part || !words.count)
            vec_push(&words, xstrdup(part));
    if (route_query_words(exchange, &words))
        route_run(exchange, &words);
}
