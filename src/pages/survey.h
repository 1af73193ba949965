// Every page that one process has at one moment: taken from the process, or read from a dump.
// It costs 8 bytes for each such page, and nothing for address space that is not in use.
#pragma once

#include "proc/pagemap.h"
#include "proc/smaps.h"
#include "trace/presence.h"

// An entry is pagemap's, with three bits of our own.
#define SURVEY_ZERO (1ULL << 60)
#define SURVEY_HUGE (1ULL << 59)
#define SURVEY_STRUCK PAGEMAP_GUARD // clear, for the survey's owner to use

struct survey_span {
    uint64_t start, end;
    size_t first; // in `entries`
};

struct survey {
    pid_t pid;                     // 0 for a dump
    bool exact;                    // the entries hold frame numbers
    bool scanned;                  // by PAGEMAP_SCAN; else not all zero pages are marked, and no huge ones
    struct smaps smaps;            // with `usage` only if that was asked for
    piece_list ours;               // our agent's mappings, which have no entries
    VEC(struct survey_span) spans; // by rising address
    VEC(uint64_t) entries;
};

enum survey_part {
    SURVEY_PAGES = 1 << 0,
    SURVEY_USAGE = 1 << 1,
};

// The process runs on meanwhile, and nothing in it changes. Deinit whatever it returns.
bool survey_take(struct survey *survey, const struct process *process, unsigned parts, struct error *err);
void survey_deinit(struct survey *survey);
#define scoped_survey SCOPED(survey_deinit)

// Adds a page above all the others.
void survey_add(struct survey *survey, uint64_t address, uint64_t entry);

static inline bool survey_is_ours(const struct survey *survey, const struct mapping *mapping)
{
    return pieces_at(&survey->ours, mapping->start) != NULL;
}

// Whether the page takes up memory: it is present, and not the kernel's page of zeros.
static inline bool entry_is_mapped(uint64_t entry)
{
    return (entry & (PAGEMAP_PRESENT | SURVEY_ZERO)) == PAGEMAP_PRESENT;
}

// A place in a walk over the pages that have an entry.
struct survey_page {
    uint64_t address;
    uint64_t *entry; // NULL after the last page
    const struct survey_span *span, *last;
    uint64_t end;
};

// The first page in [start, end).
struct survey_page survey_seek(const struct survey *survey, uint64_t start, uint64_t end);

static inline struct survey_page survey_first(const struct survey *survey, const struct mapping *mapping)
{
    return survey_seek(survey, mapping->start, mapping->end);
}

static inline void survey_step(struct survey_page *page)
{
    page->address += PAGE_BYTES;
    if (page->address == page->span->end)
        page->address = page->span < page->last ? (++page->span)->start : page->end;
    page->entry = page->address < page->end ? page->entry + 1 : NULL;
}

// The entry of the page that holds `address`, or NULL.
uint64_t *survey_find(const struct survey *survey, uint64_t address);

// The mapping's path, or "[anon]".
const char *mapping_name(const struct mapping *mapping);
