#include "report/words.h"
#include "base/text.h"

#include <string.h>

#define SPACE " \t\r\n\v\f"

bool words_split(const char *line, word_list *words, struct error *err)
{
    while (*(line += strspn(line, SPACE)) && *line != '#') {
        bool quoted = *line == '"' || *line == '\'';
        const char *start = line + quoted,
                   *end = quoted ? strchr(start, *line) : start + strcspn(start, SPACE);
        if (!end)
            return error_usage(err, "the quote in %s is never closed", line);
        vec_push(words, xasprintf("%.*s", (int)(end - start), start));
        line = end + quoted;
    }
    return true;
}

void words_deinit(word_list *words)
{
    vec_each (word, words)
        free(*word);
    vec_deinit(words);
}

bool word_in(const char *word, const char *list)
{
    for (size_t length = strlen(word); list && *list; list += strcspn(list, " "), list += *list == ' ')
        if (strcspn(list, " ") == length && strncasecmp(list, word, length) == 0)
            return true;
    return false;
}

char *words_join(char *const *words)
{
    char *line = xstrdup("");
    for (; *words; words++) {
        bool plain = **words && !strpbrk(*words, " \t\n") && !strchr("#'\"", **words);
        const char *quote = plain ? "" : strchr(*words, '"') ? "'" : "\"";
        text_append(&line, " %s%s%s", quote, *words, quote);
    }
    return line;
}
