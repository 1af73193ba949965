// Every report and control over HTTP, by its descriptor.
#pragma once

#include "http/exchange.h"

// Answers /PID/COMMAND. `path` is what follows the pid.
void commands_answer(struct exchange *exchange, const char *path);
// Runs the command that the words spell, if the request's method may, and answers with its table.
void commands_run(struct exchange *exchange, const word_list *words);
// Fills `table` with a report that GET may run, on `exchange->target`. It does not answer.
bool commands_report(struct exchange *exchange, const char *line, struct table *table, struct error *err);

// Appends the query words that the parameters stand for. False after answering.
bool commands_query_words(struct exchange *exchange, word_list *words);
// How many rows to send when the client names no number.
size_t commands_default_limit(const struct exchange *exchange);
