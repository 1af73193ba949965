// Putting off a stop that would cut a transfer which we cannot finish.
#pragma once

#include "inject/transfers/resume_room.h"

// Waits up to a second until none of these threads is in such a transfer, or keeps making them. Else it
// fails with ERROR_BUSY. It stops nothing, and returns at once where short counts are accepted.
bool safe_moment_await(struct resume_room *room, const struct process *process, const pid_list *tids,
                       struct error *err);
