// Sites that have script lines. Each is made of other sites: its native stack, and a name for each line.
#pragma once

#include "trace/counters/known_site.h"

bool script_frames_has_parts(const struct known_site *site);
// Checks the parts of site `id`, and has each stand for the site that it is shown as. False for noise.
bool script_frames_take(struct known_site *site, uint32_t id);
// Sets both of its identities from those of its parts.
void script_frames_identify(struct known_site *site);
void script_frames_name(const struct known_site *site, frame_list *frames);
// The identity of a SITE_NAME.
uint64_t script_frames_name_identity(const struct known_site *name);
// Whether --skip makes a wrapper of a SITE_NAME.
bool script_frames_is_skipped(const struct known_site *name);
