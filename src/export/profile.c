#include "export/profile.h"

#include "base/progress.h"
#include "base/text.h"
#include "report/words.h"

bool measure_parse(const char *word, enum measure *measure, struct error *err)
{
    static const char *const words[MEASURES] = {[MEASURE_ALLOCS] = "allocs count alloc_objects",
                                                [MEASURE_TOTAL_BYTES] = "total total_bytes alloc_space",
                                                [MEASURE_LIVE_BLOCKS] = "blocks live_blocks inuse_objects",
                                                [MEASURE_LIVE_BYTES] = "live live_bytes inuse_space",
                                                [MEASURE_AT_PEAK_BYTES] =
                                                    "peak at_peak at_peak_bytes peak_space"};
    for (enum measure each = 0; each < MEASURES; each++) {
        if (word_in(word, words[each])) {
            *measure = each;
            return true;
        }
    }
    return error_usage(err, "'%s' is not a measure", word) ||
           error_remedy(err, "choose live, blocks, total, allocs or peak");
}

void profile_add(struct profile *profile, const struct snapshot *snapshot)
{
    vec_push(&profile->snapshots, snapshot);
    profile->estimated |= snapshot->stats.estimated;
    profile->incomplete |= stats_are_incomplete(&snapshot->stats);
    vec_each (site, &snapshot->stats.sites) {
        profile->lacks_peaks |= site->at_peak_bytes == UNKNOWN;
        if (!site->mapping)
            vec_push(&profile->samples, (struct profile_sample){.snapshot = snapshot, .site = site});
    }
}

bool profile_write(FILE *out, const struct profile_format *format, const struct profile *profile,
                   struct error *err)
{
    if (profile->measure == MEASURE_AT_PEAK_BYTES && profile->lacks_peaks)
        return error_set(err, "this recording has no peaks for its sites") ||
               error_remedy(err, "choose another measure, or record again");
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (!progress_step("naming stacks", i, profile->samples.count))
            return error_cancelled(err);
        stack_frames(profile->samples.items[i].site->stack);
    }
    format->write(out, profile);
    return true;
}

void profile_deinit(struct profile *profile)
{
    vec_deinit(&profile->snapshots);
    vec_deinit(&profile->samples);
}

const struct snapshot *sample_label(const struct profile *profile, const struct profile_sample *sample)
{
    return profile->snapshots.count > 1 ? sample->snapshot : NULL;
}

int64_t site_measure(const struct site_stats *site, enum measure measure)
{
    const int64_t values[MEASURES] = {[MEASURE_ALLOCS] = site->allocs,
                                      [MEASURE_TOTAL_BYTES] = site->total_bytes,
                                      [MEASURE_LIVE_BLOCKS] = site->live_blocks,
                                      [MEASURE_LIVE_BYTES] = site->live_bytes,
                                      [MEASURE_AT_PEAK_BYTES] = site->at_peak_bytes};
    return values[measure];
}

char *frame_name(const struct frame *frame)
{
    scoped_free char *described = frame->function && *frame->function ? NULL : frame_describe(frame);
    return text_printable(described ?: frame->function);
}

uint64_t frame_key(uint64_t seed, const struct frame *frame)
{
    const uint64_t parts[] = {(uintptr_t)frame->function,
                              (uintptr_t)frame->file,
                              (uintptr_t)frame->module,
                              frame->address,
                              frame->offset,
                              frame->line};
    return map_hash(seed, parts, sizeof parts);
}

const char *profile_caveat(const struct profile *profile)
{
    bool estimated = profile->estimated, incomplete = profile->incomplete;
    return estimated && incomplete ? "estimated from sampling, and incomplete: `sites` says why"
           : estimated             ? "estimated from sampling"
           : incomplete            ? "incomplete: `sites` says why"
                                   : NULL;
}
