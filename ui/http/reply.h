// Answering with a table or a failure, in the form that the client wants.
#pragma once

#include "http/exchange.h"

// `sortable` is as for page_table().
void reply_table(struct exchange *exchange, const struct table *table, const struct command *sortable);

// One line, as JSON or a page if the client wants that. Returns false.
bool reply_fail(struct exchange *exchange, unsigned status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// The same, with the status that suits the error.
bool reply_error(struct exchange *exchange, const struct error *err);
// False after answering 405.
bool reply_needs_method(struct exchange *exchange, bool post, const char *reason);
