// Names after the fact: for frames that were saved with only a build ID and an offset, from a debug file that
// has turned up since.
#pragma once

#include "symbols/symbolizer.h"

// Zero-initialise before use.
struct late_names {
    struct map modules; // by a hash of the build ID
    struct symbolizer symbolizer;
};

// Call for each saved frame before late_names_apply(). A module that had lines then is not looked for.
void late_names_note(struct late_names *names, const struct frame *frame);
// Replaces each frame that can now be named better, with more than one where calls were inlined. False if
// there is none. The new strings last until late_names_deinit().
bool late_names_apply(struct late_names *names, frame_list *frames);
void late_names_deinit(struct late_names *names);
