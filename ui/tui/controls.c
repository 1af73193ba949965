// Commands that change something, and the line that says what they did.
#include "base/text.h"
#include "tui/screen.h"

#include <ctype.h>

struct control {
    struct job job;
    word_list words;
    const struct view_key *key;
    char *message;
    bool failed, changes_nothing;
};

static const struct command *command_of_words(const word_list *words)
{
    return words->count ? command_find(words->items, words->count, &(size_t){0}, &(struct error){0}) : NULL;
}

// "bt: depth 17, was 16"
static char *summarise(const struct table *table)
{
    char *text = xasprintf("%s:%s", table->report, table_rows(table) ? "" : " done");
    for (size_t i = 0; table_rows(table) && i < table->columns.count; i++) {
        const struct column *column = table->columns.items[i];
        scoped_free char *title = xstrdup(column->title);
        scoped_free char *value = cell_format(column->type, table_row(table, 0)[i]);
        for (char *letter = title; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        text_append(&text, "%s %s %s", i ? "," : "", title, value);
    }
    if (table_rows(table) > 1)
        text_append(&text, "; and %zu more", table_rows(table) - 1);
    vec_each (note, &table->notes)
        text_append(&text, "; %s", *note);
    return text;
}

static bool run_words(struct target *target, const word_list *words, char **message)
{
    scoped_table struct table table = {0};
    struct error err;
    const struct command *command = command_of_words(words);
    // A control is for the whole family, but only the process that is shown may be paused.
    bool alone = command && command->flags & PAUSES;
    struct command_options options = {
        .default_limit = QUERY_ALL, .only = alone ? target : NULL, .stale = alone};
    target_sample(target);
    bool ok = command_run(target->inspection, words->items, words->count, options, &table, &err);
    *message = ok ? summarise(&table) : xstrdup(err.message);
    return ok;
}

char *control_run(struct target *target, const char *line)
{
    scoped_words word_list words = {0};
    char *message = NULL;
    words_split(line, &words, &(struct error){0});
    run_words(target, &words, &message);
    return message;
}

static void run(struct job *job)
{
    struct control *control = (struct control *)job;
    if (control->words.count)
        control->failed = !run_words(job->target, &control->words, &control->message);
    else
        control->message = control->key->work(job->target, control->key->key);
}

static void done(struct job *job)
{
    struct control *control = (struct control *)job;
    if (control->message)
        screen_say(control->failed ? STYLE_BAD : STYLE_STRONG, "%s", control->message);
    if (job->ran && !control->failed && !control->changes_nothing) {
        screen.frozen = false;
        screen.controlled = true;
    }
    words_deinit(&control->words);
    free(control->message);
    free(control);
}

void control_send(word_list *words, const struct view_key *key)
{
    if (!screen.target)
        return;
    struct control *control = xcalloc(1, sizeof *control);
    *control = (struct control){.job = {.run = run,
                                        .done = done,
                                        .target = screen.target,
                                        .what = words->count ? words->items[0] : "working"},
                                .words = *words,
                                .key = key};
    const struct command *command = command_of_words(words);
    control->changes_nothing = command && !(command->flags & CONTROLS);
    *words = (word_list){0};
    jobs_send(&control->job);
}
