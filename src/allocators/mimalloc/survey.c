#include "allocators/mimalloc/survey.h"

#define FAULTS_TO_GIVE_UP 64
#define PAGES_PER_FAULT 3 // at least, in a credible survey
#define LINKS_TO_TRY 64

void survey_deinit(struct survey *survey)
{
    vec_deinit(&survey->regions);
    vec_deinit(&survey->pages);
    vec_deinit(&survey->gaps);
    *survey = (struct survey){0};
}

void survey_add_fault(struct survey *survey, uint64_t address)
{
    if (!survey->faults++)
        survey->first_fault = address;
}

void survey_add_free_slice(struct survey *survey, uint64_t address, bool awaits_purge, bool collected)
{
    struct gap *gap =
        vec_push(&survey->gaps, (struct gap){{address, address + SLICE_BYTES}, awaits_purge, collected});
    if (survey->gaps.count > 1 && gap[-1].range.end == address && gap[-1].awaits_purge == awaits_purge &&
        gap[-1].collected == collected) {
        gap[-1].range.end = gap->range.end;
        survey->gaps.count--;
    }
}

static int64_t score(const struct survey *survey)
{
    return (int64_t)survey->pages.count - (int64_t)survey->faults;
}

bool survey_keep_better(struct survey *best, struct survey *candidate)
{
    if (!best->layout || score(candidate) > score(best)) {
        survey_deinit(best);
        *best = *candidate;
    } else {
        survey_deinit(candidate);
    }
    return best->pages.count && !best->faults;
}

bool survey_is_hopeless(const struct survey *survey)
{
    return survey->faults >= FAULTS_TO_GIVE_UP && score(survey) < 0;
}

// A secure build encodes the links of its free lists, but not their heads.
static bool has_plain_links(const struct survey *survey, struct space *space)
{
    unsigned tried = 0;
    vec_each (page, &survey->pages) {
        uint64_t head = page->lists[LIST_FREE] ?: page->lists[LIST_LOCAL];
        if (!head)
            continue;
        uint64_t link = space_word(space, head);
        if (!link || page_block_index(page, link) != NOT_A_BLOCK)
            return true;
        if (++tried == LINKS_TO_TRY)
            break;
    }
    return !tried;
}

bool survey_is_credible(const struct survey *survey, struct space *space)
{
    return survey->faults * PAGES_PER_FAULT <= survey->pages.count && has_plain_links(survey, space);
}

bool region_is_mapped(const struct space *space, struct range range)
{
    return range.start < range.end && range.end <= ADDRESS_LIMIT &&
           (range.start | range.end) % PAGE_BYTES_MIN == 0 && maps_find(&space->smaps.maps, range.start) &&
           maps_find(&space->smaps.maps, range.end - 1);
}
