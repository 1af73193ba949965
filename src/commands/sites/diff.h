// What `diff` and `diff types` share.
#pragma once

#include "analysis/marks.h"
#include "base/checked.h"
#include "report/command.h"

// The mark that the words name, else the latest. NULL and an error if there is none.
const struct mark *diff_choose_mark(const struct request *request, const struct command *command,
                                    struct error *err);
// Says what is compared with what.
void diff_note_times(struct table *table, const struct mark *mark, int64_t from_ms, int64_t to_ms);
