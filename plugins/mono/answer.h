// A question to our library, within the budgets, and a copy of its answer.
#pragma once

#include "mono/connection.h"

struct answer {
    struct shared_answer head;
    struct shared_row *rows;
    struct shared_text text;
};

// `reader` may be NULL. Call answer_deinit() even on failure.
bool answer_ask(struct answer *answer, struct target *target, struct shared_request *request,
                const struct stream_reader *reader, struct notes *notes, struct error *err);
void answer_deinit(struct answer *answer);

#define answer_each(row, answer) \
    for (const struct shared_row *row = (answer)->rows; row < (answer)->rows + (answer)->head.rows; row++)

static inline const char *answer_name(const struct answer *answer, const struct shared_row *row)
{
    return shared_text_at(&answer->text, row->type) ?: "?";
}
