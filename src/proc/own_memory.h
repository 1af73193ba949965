// Our own memory. We may share a limit with the target, so no piece of work takes more than half of what is
// left.
#pragma once

#include "base/error.h"

#include <stdint.h>

// Whether we can allocate `bytes` more.
bool own_memory_allows(uint64_t bytes);
// The same, with an error that says how much `what` would take.
bool own_memory_check(uint64_t bytes, const char *what, struct error *err);
// What we hold that the kernel cannot drop.
uint64_t own_memory_bytes(void);

// From here on, own_memory_is_within_share() measures one piece of work.
void own_memory_begin_work(void);
// By how much we have grown since then.
uint64_t own_memory_work_bytes(void);
// Cheap enough for every step of progress.
bool own_memory_is_within_share(void);

// Makes us the OOM killer's first choice.
void own_memory_volunteer(void);
// For a child that is about to run the user's command: it gets the score that we started with.
void own_memory_restore_score(void);
