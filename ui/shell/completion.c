#include "shell/completion.h"

#include "base/text.h"

#include <string.h>

#define NAMES_MAX 20000
#define QUERY_WORDS "by matching all full reversed"

static struct map names; // by their hash

static void learn(const char *text, size_t length)
{
    scoped_free char *name = xasprintf("%.*s", (int)length, text);
    scoped_free char *safe = text_printable(name);
    uint64_t key = map_hash(0, name, strlen(name));
    // Only what is one word as it stands, and harmless for readline to print.
    if (length > 1 && !strpbrk(name, " \"'#") && strcmp(name, safe) == 0 && names.count < NAMES_MAX &&
        !map_get(&names, key))
        map_put(&names, key, TAKE(name));
}

static void learn_stack(struct stack *stack)
{
    vec_each (frame, stack_frames(stack)) {
        if (frame->function)
            learn(frame->function, strcspn(frame->function, "(< "));
        if (frame->file)
            learn(text_basename(frame->file), strlen(text_basename(frame->file)));
    }
}

void completion_learn(const struct table *table, size_t row)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        enum column_type type = table->columns.items[i]->type;
        union cell cell = table_cell(table, row, i);
        if (type == COLUMN_TEXT && cell.text)
            learn(cell.text, strlen(cell.text));
        else if ((type == COLUMN_LOCATION || type == COLUMN_FRAMES) && cell.stack)
            learn_stack(cell.stack);
    }
}

struct offers {
    const char *typed;
    word_list *matches;
};

// `words` are separated by spaces, and may be NULL.
static void offer(const struct offers *offers, const char *words)
{
    for (size_t length = 0; words && *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length >= strlen(offers->typed) && strncasecmp(words, offers->typed, strlen(offers->typed)) == 0)
            vec_push(offers->matches, xasprintf("%.*s", (int)length, words));
    }
}

// The first words of commands, or the second of those that start with `first`.
static void offer_commands(const struct offers *offers, const char *first)
{
    registry_each (command, commands) {
        const char *name = (*command)->name;
        scoped_free char *start = xasprintf("%.*s", (int)strcspn(name, " "), name);
        if (!first)
            offer(offers, start);
        else if (word_in(first, start) && name[strlen(start)])
            offer(offers, name + strlen(start) + 1);
    }
}

static void offer_columns(const struct offers *offers, const struct command *command)
{
    for (size_t i = 0; i < command->column_count; i++)
        if (command->columns[i].type < COLUMN_FRAMES)
            offer(offers, command->columns[i].key);
}

static void offer_names(const struct offers *offers)
{
    map_each (entry, &names)
        offer(offers, entry->value);
}

// A word of a usage, such as "[holders]", that may be left out before the next.
static bool is_optional_keyword(const char *usage)
{
    return usage[0] == '[' && usage[1] >= 'a' && usage[1] <= 'z';
}

// False if it is the name of a file.
static bool offer_choices(const struct offers *offers, char *usage)
{
    for (char *rest = usage, *choice; (choice = strsep(&rest, "[|]"));) {
        if (*choice >= 'a' && *choice <= 'z')
            offer(offers, choice);
        else if (word_in(choice, "COMMAND"))
            offer_commands(offers, NULL);
        else if (word_in(choice, "TYPE NAME"))
            offer_names(offers);
        else if (word_in(choice, "FILE DIR"))
            return *offers->typed && offers->matches->count;
    }
    return true;
}

// By the command's own usage, such as "pprof|folded FILE": a word in lower case stands for itself.
static bool offer_argument(const struct offers *offers, const struct command *command, char *const *given,
                           size_t count)
{
    scoped_words word_list usage = {0};
    words_split(command->arguments ?: "", &usage, ERROR_LOGGED);
    size_t at = 0;
    for (size_t i = 0; i < count; i++, at++)
        while (at < usage.count && is_optional_keyword(usage.items[at]) && !strstr(usage.items[at], given[i]))
            at++;
    for (; at < usage.count && is_optional_keyword(usage.items[at]); at++)
        offer_choices(offers, usage.items[at]);
    return at >= usage.count || offer_choices(offers, usage.items[at]);
}

bool completion_find(const char *before, const char *typed, word_list *matches)
{
    const struct offers offers = {.typed = typed, .matches = matches};
    scoped_words word_list words = {0};
    size_t used = 0;
    if (!words_split(before, &words, ERROR_LOGGED))
        return true;
    if (words.count < 2)
        offer_commands(&offers, words.count ? words.items[0] : NULL);
    const struct command *command =
        words.count ? command_find(words.items, words.count, &used, ERROR_LOGGED) : NULL;
    if (!command)
        return true;
    const char *last = words.items[words.count - 1];
    if (word_in(last, "by")) {
        offer_columns(&offers, command);
    } else if (word_in(last, "matching")) {
        offer_names(&offers);
    } else {
        if (words.count - used >= command->min_args && !command->max_args && !(command->flags & CONTROLS)) {
            offer(&offers, QUERY_WORDS);
            offer(&offers, command->keywords);
            offer(&offers, command->names);
        }
        return offer_argument(&offers, command, words.items + used, words.count - used);
    }
    return true;
}
