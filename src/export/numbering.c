#include "export/numbering.h"

#include "base/memory.h"

#include <jansson.h>

uint64_t numbering_get(struct numbering *numbering, const char *text, bool *is_new)
{
    if (!numbering->numbers)
        numbering->numbers = json_object();
    const json_t *known = json_object_get(numbering->numbers, text);
    size_t next = json_object_size(numbering->numbers);
    *is_new = !known;
    if (known)
        return (uint64_t)json_integer_value(known);
    json_object_set_new_nocheck(numbering->numbers, text, json_integer((json_int_t)next));
    return next;
}

void numbering_deinit(struct numbering *numbering)
{
    json_decref(TAKE(numbering->numbers));
}
