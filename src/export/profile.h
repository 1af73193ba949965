// The heap's stacks in the formats of profiling tools. Mappings are address space, and stay out of them.
#pragma once

#include "analysis/holders/list.h"
#include "base/error.h"
#include "base/map.h"
#include "inspection/snapshot.h"

// The first four are those of pprof's heap profiles, in their order.
enum measure {
    MEASURE_ALLOCS,
    MEASURE_TOTAL_BYTES,
    MEASURE_LIVE_BLOCKS,
    MEASURE_LIVE_BYTES,
    MEASURE_AT_PEAK_BYTES,
    MEASURES,
};

struct profile_sample {
    const struct snapshot *snapshot;
    const struct site_stats *site;
};

// It points into its snapshots, and holds until they are renewed.
struct profile {
    enum measure measure; // the one that a format shows first, or alone
    VEC(const struct snapshot *) snapshots;
    VEC(struct profile_sample) samples;
    bool estimated, incomplete;
    bool lacks_peaks; // as some recordings do
    bool with_native; // a flame graph keeps the native frames of a script's stacks
    bool of_holders;  // its stacks are paths down the tree of holders, and it has only the live measures
    VEC(struct holder_sample *) owned;
};

struct profile_format {
    const char *name, *media_type;
    void (*write)(FILE *out, const struct profile *profile);
};

// "pprof", "folded" or "flamegraph".
const struct profile_format *profile_format_find(const char *name, struct error *err);
// "live", "blocks", "total", "allocs" or "peak".
bool measure_parse(const char *word, enum measure *measure, struct error *err);
// Adds the sites of a snapshot that is counted. Set `measure` first: managed sites have no peak.
void profile_add(struct profile *profile, const struct snapshot *snapshot);
// Adds the holders of a snapshot's process, which must last as long.
void profile_add_holders(struct profile *profile, const struct snapshot *snapshot,
                         const struct holder_list *list);
// Names every stack, which may take long, and writes the profile. Fails if it was cancelled, or if
// its measure is unknown.
bool profile_write(FILE *out, const struct profile_format *format, const struct profile *profile,
                   struct error *err);
void profile_deinit(struct profile *profile);

// The rest is for the formats.

void write_pprof(FILE *out, const struct profile *profile);
void write_folded(FILE *out, const struct profile *profile);
void write_flamegraph(FILE *out, const struct profile *profile);

// The process that a sample must be labelled with: NULL if the profile has only one.
const struct snapshot *sample_label(const struct profile *profile, const struct profile_sample *sample);
int64_t site_measure(const struct site_stats *site, enum measure measure);
// A new, printable string: the function, else what is known in its place.
char *frame_name(const struct frame *frame);
// A key for a map, as map_hash() gives. Most frames recur with the very same strings, so it reads none.
uint64_t frame_key(uint64_t seed, const struct frame *frame);
// What a reader must know about the figures, such as that they are estimates; NULL if nothing.
const char *profile_caveat(const struct profile *profile);
