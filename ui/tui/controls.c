// Commands that change something, and the line that says what they did.
#include "base/text.h"
#include "tui/input.h"
#include "tui/screen.h"

#include <ctype.h>

struct control {
    struct job job;
    word_list words;
    const struct view_key *key;
    char *message;
    bool failed, changes_nothing;
    bool any_pause, asks_to_pause;
};

static word_list question; // the control that waits for a yes
static bool question_is_of_pause;

static const struct command *command_of_words(const word_list *words)
{
    return words->count ? command_find(words->items, words->count, &(size_t){0}, ERROR_LOGGED) : NULL;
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

static void run_words(struct target *target, struct control *control)
{
    scoped_table struct table table = {0};
    struct error err;
    const word_list *words = &control->words;
    const struct command *command = command_of_words(words);
    // A control is for the whole family, but only the process that is shown may be paused.
    bool alone = command && command->flags & PAUSES;
    struct command_options options = {.default_limit = QUERY_ALL,
                                      .only = alone ? target : NULL,
                                      .stale = alone,
                                      .any_pause = control->any_pause};
    target_sample(target);
    control->failed = !command_run(target->inspection, words->items, words->count, options, &table, &err);
    control->asks_to_pause = control->failed && err.kind == ERROR_PAUSE;
    control->message = control->asks_to_pause ? pause_question(&err)
                       : control->failed      ? xstrdup(error_text(&err).text)
                                              : summarise(&table);
}

char *control_run(struct target *target, const char *line)
{
    struct control control = {0};
    words_split(line, &control.words, ERROR_LOGGED);
    run_words(target, &control);
    words_deinit(&control.words);
    return control.message;
}

static void run(struct job *job)
{
    struct control *control = (struct control *)job;
    if (control->words.count)
        run_words(job->target, control);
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
    if (control->asks_to_pause) {
        words_deinit(&question);
        question = control->words;
        question_is_of_pause = true;
    } else {
        words_deinit(&control->words);
    }
    free(control->message);
    free(control);
}

static void send(word_list *words, const struct view_key *key, bool any_pause)
{
    if (!screen.target)
        return;
    struct control *control = xcalloc(1, sizeof *control);
    *control = (struct control){.job = {.run = run,
                                        .done = done,
                                        .target = screen.target,
                                        .what = words->count ? words->items[0] : "working"},
                                .words = *words,
                                .key = key,
                                .any_pause = any_pause};
    const struct command *command = command_of_words(words);
    control->changes_nothing = command && !(command->flags & CONTROLS);
    *words = (word_list){0};
    jobs_send(&control->job);
}

void control_send(word_list *words, const struct view_key *key)
{
    send(words, key, false);
}

void control_ask(word_list *words, const char *text)
{
    words_deinit(&question);
    question = *words;
    question_is_of_pause = false;
    *words = (word_list){0};
    screen_say(STYLE_WARN, "%s Press y to do it, or any other key", text);
}

bool control_answer(int key)
{
    struct panel *panel = screen_panel();
    bool yes = key == 'y' && !input_is_open(), for_control = question.count;
    if (yes && for_control)
        send(&question, NULL, question_is_of_pause);
    words_deinit(&question);
    if (!yes || for_control || !panel || !panel->asks_to_pause)
        return yes && for_control;
    panel->may_pause = true;
    panel_refresh(panel);
    return true;
}
