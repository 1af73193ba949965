// What the board says without being asked: collections, and under `run` every allocation.
#pragma once

#include "mono/link.h"

void counts_poll(struct link *link, struct heap_totals *totals, struct heap_history *history);
void counts_backtraces(const struct link *link, struct backtrace_list *list);
void counts_types(const struct link *link, struct type_list *list);
