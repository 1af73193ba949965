// Sites that have script lines. Each is made of other sites: its native stack, and a name for each line.
#pragma once

#include "trace/counters/known_site.h"

// Checks the parts of the new site `id`, and has each stand for the site that it is shown as. False for
// noise.
bool script_frames_take(const struct site_table *site_table, uint32_t id, enum site_kind kind,
                        struct site_frames *parts);
// A hash of the identities of its parts.
uint64_t script_frames_identity(const struct known_site *site,
                                uint64_t (*identify)(const struct known_site *part));
void script_frames_name(const struct known_site *site, frame_list *frames);
// The identity of a SITE_NAME.
uint64_t script_frames_name_identity(const struct known_site *name);
// Whether --skip makes a wrapper of a SITE_NAME.
bool script_frames_is_skipped(const struct known_site *name);
