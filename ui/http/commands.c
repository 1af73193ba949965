#include "http/commands.h"

#include "export/format.h"
#include "http/reply.h"

#include <string.h>

#define PAGE_ROWS 100

bool commands_query_words(struct exchange *exchange, word_list *words)
{
    static const struct {
        const char *parameter, *word;
    } clauses[] = {{"limit", NULL}, {"sort", "by"}, {"matching", "matching"}};
    struct error err;
    if (!words_split(exchange->form_words ?: exchange_parameter(exchange, "q") ?: "", words, &err))
        return reply_error(exchange, &err);
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        const char *value = exchange_parameter(exchange, clauses[i].parameter);
        if (value && clauses[i].word)
            vec_push(words, xstrdup(clauses[i].word));
        if (value)
            vec_push(words, xstrdup(value));
    }
    return true;
}

size_t commands_default_limit(const struct exchange *exchange)
{
    return exchange->media == MEDIA_HTML
               ? PAGE_ROWS
               : format_default_limit(exchange->media == MEDIA_TEXT ? FORMAT_TEXT : FORMAT_JSON);
}

// Checks the exact words that will be run, since a query parameter can complete a command's name.
static const struct command *permit(struct exchange *exchange, const word_list *words)
{
    struct error err;
    size_t used = 0;
    const struct command *command = command_find(words->items, words->count, &used, &err);
    if (!command) {
        reply_fail(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %s; GET /%d/ links what there is",
                   exchange->path, exchange->target->snapshot.pid);
        return NULL;
    }
    exchange->report = command->name;
    if (command->flags & LOCAL) {
        reply_fail(exchange, MHD_HTTP_FORBIDDEN,
                   "`%s` is not for remote clients; type it at meminspect itself", command->name);
        return NULL;
    }
    const char *reason =
        command->flags & CONTROLS ? "this is a control" : "this stops the process for a moment";
    return !command_needs_post(command) || reply_needs_method(exchange, true, reason) ? command : NULL;
}

void commands_run(struct exchange *exchange, const word_list *words)
{
    const struct command *command = permit(exchange, words);
    if (!command)
        return;
    target_sample(exchange->target);
    struct command_options options = {
        .default_limit = commands_default_limit(exchange), .only = exchange->target, .stale = true};
    scoped_table struct table table = {0};
    struct error err;
    pid_t pid = exchange->target->snapshot.pid;
    bool done = command_run(exchange->inspection, words->items, words->count, options, &table, &err);
    exchange->target = exchange_find_target(exchange, pid); // `mark` ticks, which may drop it
    if (done)
        reply_table(exchange, &table, exchange->post || table.record || command->max_args ? NULL : command);
    else
        reply_error(exchange, &err);
}

bool commands_report(struct exchange *exchange, const char *line, struct table *table, struct error *err)
{
    const struct command *command = command_of_line(line);
    if (command && (command_needs_post(command) || command->flags & LOCAL))
        return error_set(err, "`%s` is run only on request", command->name);
    struct command_options options = {.default_limit = QUERY_ALL, .only = exchange->target, .stale = true};
    return command_run_line(exchange->inspection, line, options, table, err);
}

void commands_answer(struct exchange *exchange, const char *path)
{
    scoped_words word_list words = {0};
    scoped_free char *copy = xstrdup(path);
    for (char *next = copy, *part; (part = strsep(&next, "/"));)
        if (*part || !words.count)
            vec_push(&words, xstrdup(part));
    if (commands_query_words(exchange, &words))
        commands_run(exchange, &words);
}
