// What each path answers with. doc/http.md lists them.
#pragma once

#include "http/exchange.h"
#include "report/command.h"

// Leaves an answer in the exchange, whatever was asked.
void route(struct exchange *exchange);

// Whether the command changes or stops a target, which GET never does.
static inline bool route_needs_post(const struct command *command)
{
    return command->flags & (CONTROLS | PAUSES);
}

// The handlers. `rest` is what follows the part of the path that chose them.

void answer_command(struct exchange *exchange, const char *rest);
void answer_processes(struct exchange *exchange, const char *rest);
void answer_overview(struct exchange *exchange, const char *rest);
void answer_metrics(struct exchange *exchange, const char *rest);
void answer_export(struct exchange *exchange, const char *rest);
void answer_pprof(struct exchange *exchange, const char *rest);
void answer_ctl(struct exchange *exchange, const char *rest);
void answer_each(struct exchange *exchange, const char *rest);
void answer_at(struct exchange *exchange, const char *rest);

// What they share.

// NULL if that process is not inspected.
struct target *route_find_target(const struct inspection *inspection, pid_t pid);
// Appends the query words that the parameters stand for. False after answering.
bool route_query_words(struct exchange *exchange, word_list *words);
// How many rows to send when the client names no number.
size_t route_default_limit(const struct exchange *exchange);
// Answers with a table as the client wants it. `sortable` is as for page_table().
void route_send_table(struct exchange *exchange, const struct table *table, const struct command *sortable);
// Runs the command that the words spell, if the request's method may, and answers with its table.
void route_run(struct exchange *exchange, const word_list *words);
// Fills `table` with a report that GET may run, on `exchange->target`. It does not answer.
bool route_report(struct exchange *exchange, const char *line, struct table *table, struct error *err);
