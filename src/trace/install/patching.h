// Writing and undoing the jumps, and telling where stopped threads stand. For tracer jobs that have
// stopped every thread.
#pragma once

#include "agent/image.h"
#include "inject/remote.h"

// Fails, with ERROR_AGAIN, if a signal handler will return among the displaced instructions, or if
// the code is not what the manifest was made from.
bool patching_check(const struct remote_access *access, const struct stop *stop, const struct maps *maps,
                    const struct manifest *manifest, struct error *err);
// Moves threads out of the displaced instructions, then writes the jumps. No thread may be borrowed.
bool patching_apply(const struct remote_access *access, struct stop *stop, const struct manifest *manifest,
                    struct error *err);
// Sets to 0 the address of each patch whose library has been unloaded. The threads need not be stopped.
void patching_forget_unloaded(const struct remote_access *access, const struct maps *maps,
                              struct manifest *manifest);
// Puts the original bytes back wherever our jump still stands. False if someone has written over one:
// they may put it back later, so the agent's code must stay.
bool patching_undo(const struct remote_access *access, const struct stop *stop, const struct maps *maps,
                   const struct manifest *manifest);
