// `meminspect share -r REF -t TARGET`: the flags and the output of fork-sharing-checker.
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

#define FRAME_MARK "{{frame}}"

struct compare_flags {
    const char *reference, *target; // each a dump or a pid
    bool percent, anonymous_only, shared_only, json, html;
    char order;      // 's', 'S' or 'm'; 0 keeps the order of addresses
    uint64_t frames; // of a timeline; 0 for none
};

bool share_compare(const struct compare_flags *flags, FILE *out, struct error *err);
