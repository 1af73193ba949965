// The HTML that every page is made of. Pages have no script, and fetch nothing.
#pragma once

#include "http/exchange.h"

// Writes `format`, which is markup. Nothing else can become markup:
//   %t  a string, as text or inside a quoted attribute    %u  a string, inside a URL    %d  an int
//   %?  "?token=...", if links must carry it              %&  the same after other parameters
void page_print(struct exchange *exchange, const char *format, ...);

// Starts the answer, with the links of `exchange->target` if there is one.
void page_begin(struct exchange *exchange, unsigned status, const char *title);
void page_end(struct exchange *exchange);

// A link to a report; or, for a command that GET may not run or that needs words, a form.
void page_command(struct exchange *exchange, const struct command *command);
// The rows and the notes. The columns of `sortable`, which may be NULL, link to this page in their order.
void page_table(struct exchange *exchange, const struct table *table, const struct command *sortable);
