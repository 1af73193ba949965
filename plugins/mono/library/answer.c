// Writing an answer into the shared state.
#include "mono/library/library.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

uint32_t text_append(char *block, uint64_t *used, const char *text)
{
    if (!text)
        return 0;
    size_t size = strlen(text) + 1;
    uint64_t offset = ADD(*used, size) + 1;
    if (offset + size > SHARED_TEXT)
        return 0;
    memcpy(block + offset, text, size);
    return (uint32_t)offset;
}

uint32_t answer_text(const char *text)
{
    return text_append(shared->answer_text, &shared->head.answer.text_used, text);
}

char *class_name(MonoClass *class)
{
    return mono_type_get_name(mono_class_get_type(class));
}

uint32_t answer_class(MonoClass *class)
{
    char *name = class_name(class);
    uint32_t offset = answer_text(name);
    mono_free(name);
    return offset;
}

void answer_add(struct shared_row row)
{
    struct shared_answer *answer = &shared->head.answer;
    if (answer->rows < SHARED_ROWS && row.type)
        shared->rows[answer->rows++] = row;
    else
        answer->cut_short = 1;
}

void answer_fail(const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    shared->head.answer.failure = answer_text(message);
}
