#include "export/profile.h"

#include "base/progress.h"
#include "base/text.h"
#include "report/words.h"

#include <sys/param.h>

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
        if (site->managed && profile->measure == MEASURE_AT_PEAK_BYTES)
            continue;
        profile->estimated |= site->managed;
        profile->lacks_peaks |= !site->managed && site->at_peak_bytes == UNKNOWN;
        if (!site->mapping)
            vec_push(&profile->samples, (struct profile_sample){.snapshot = snapshot, .site = site});
    }
}

// What a row holds beside the rows inside it.
struct holder_sample {
    struct site_stats site;
    struct stack stack;
};

void profile_add_holders(struct profile *profile, const struct snapshot *snapshot,
                         const struct holder_list *list)
{
    vec_push(&profile->snapshots, snapshot);
    profile->estimated |= list->notes.estimated;
    profile->incomplete |= list->notes.incomplete;
    profile->of_holders = profile->lacks_peaks = true;
    size_t first = profile->owned.count;
    vec_each (row, &list->rows) {
        struct holder_sample *sample = *vec_push(&profile->owned, xcalloc(1, sizeof *sample));
        sample->site = (struct site_stats){.stack = &sample->stack,
                                           .live_bytes = row->retained_bytes,
                                           .live_blocks = MAX(row->retained_count, 0)};
        for (const struct holder *step = row;; step = &list->rows.items[step->parent]) {
            vec_push(&sample->stack.frames, (struct frame){.function = step->name});
            if (step->parent == NO_HOLDER)
                break;
        }
        if (row->parent != NO_HOLDER) {
            struct site_stats *parent = &profile->owned.items[first + row->parent]->site;
            parent->live_bytes = MAX(parent->live_bytes - sample->site.live_bytes, 0);
            parent->live_blocks = MAX(parent->live_blocks - sample->site.live_blocks, 0);
        }
        vec_push(&profile->samples, (struct profile_sample){.snapshot = snapshot, .site = &sample->site});
    }
}

bool profile_write(FILE *out, const struct profile_format *format, const struct profile *profile,
                   struct error *err)
{
    if (profile->of_holders && profile->measure != MEASURE_LIVE_BYTES &&
        profile->measure != MEASURE_LIVE_BLOCKS)
        return error_usage(err, "holders have only the measures live and blocks");
    if (profile->measure == MEASURE_AT_PEAK_BYTES && profile->lacks_peaks)
        return error_set(err, "this recording has no peaks for its sites") ||
               error_remedy(err, "choose another measure, or record again");
    for (size_t i = 0; i < profile->samples.count; i++) {
        if (!progress_step("naming stacks", i, profile->samples.count))
            return error_cancelled(err);
        stack_blame(profile->samples.items[i].site->stack);
    }
    format->write(out, profile);
    return true;
}

void profile_deinit(struct profile *profile)
{
    vec_deinit(&profile->snapshots);
    vec_deinit(&profile->samples);
    vec_each (sample, &profile->owned) {
        stack_deinit(&(*sample)->stack);
        free(*sample);
    }
    vec_deinit(&profile->owned);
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
                              (uintptr_t)frame->build_id,
                              frame->address,
                              frame->offset,
                              frame->line};
    return map_hash(seed, parts, sizeof parts);
}

const char *profile_caveat(const struct profile *profile)
{
    bool estimated = profile->estimated, incomplete = profile->incomplete;
    if (profile->of_holders)
        return incomplete  ? "incomplete: `holders` says why"
               : estimated ? "estimated: `holders` says why"
                           : NULL;
    return estimated && incomplete ? "estimated from sampling, and incomplete: `sites` says why"
           : estimated             ? "estimated from sampling"
           : incomplete            ? "incomplete: `sites` says why"
                                   : NULL;
}
