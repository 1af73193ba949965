// What can be read from the shared state without sending a request: collections, and under `run` every
// allocation.
#pragma once

#include "mono/connection.h"

void counts_poll(struct connection *connection, struct heap_totals *totals, struct heap_history *history);
void counts_backtraces(const struct connection *connection, struct backtrace_list *list);
void counts_types(const struct connection *connection, struct type_list *list);
