// Every page that one process has at one moment: taken from the process, or read from a dump.
// It costs 8 bytes for each such page, and nothing for address space that is not in use.
#pragma once

#include "proc/pagemap.h"
#include "proc/smaps.h"
#include "trace/presence.h"

// An entry is pagemap's, with three bits of our own.
#define CENSUS_ZERO (1ULL << 60)
#define CENSUS_HUGE (1ULL << 59)
#define CENSUS_STRUCK PAGEMAP_GUARD // clear, for the census's owner to use

struct census_span {
    uint64_t start, end;
    size_t first; // in `entries`
};

struct census {
    pid_t pid;          // 0 for a dump
    bool exact;         // the entries hold frame numbers
    bool knows_zero, knows_huge; // an old kernel does not tell these
    struct smaps smaps; // with `usage` only if that was asked for
    piece_list ours;    // our agent's mappings, which have no entries
    VEC(struct census_span) spans; // by rising address
    VEC(uint64_t) entries;
};

enum census_part {
    CENSUS_PAGES = 1 << 0,
    CENSUS_USAGE = 1 << 1,
};

// The process runs on meanwhile, and nothing in it changes. Deinit whatever it returns.
bool census_take(struct census *census, const struct process *process, unsigned parts, struct error *err);
void census_deinit(struct census *census);
#define scoped_census SCOPED(census_deinit)

// Adds a page above all the others.
void census_add(struct census *census, uint64_t address, uint64_t entry);

static inline bool census_is_ours(const struct census *census, const struct mapping *mapping)
{
    return pieces_at(&census->ours, mapping->start) != NULL;
}

// Whether the page takes up memory: it is present, and not the kernel's page of zeros.
static inline bool entry_is_mapped(uint64_t entry)
{
    return (entry & (PAGEMAP_PRESENT | CENSUS_ZERO)) == PAGEMAP_PRESENT;
}

// A place in a walk over the pages that have an entry.
struct census_page {
    uint64_t address;
    uint64_t *entry; // NULL after the last page
    const struct census_span *span, *last;
    uint64_t end;
};

// The first page in [start, end).
struct census_page census_seek(const struct census *census, uint64_t start, uint64_t end);

static inline struct census_page census_first(const struct census *census, const struct mapping *mapping)
{
    return census_seek(census, mapping->start, mapping->end);
}

static inline void census_step(struct census_page *page)
{
    page->address += PAGE_BYTES;
    if (page->address == page->span->end)
        page->address = page->span < page->last ? (++page->span)->start : page->end;
    page->entry = page->address < page->end ? page->entry + 1 : NULL;
}

// The entry of the page that holds `address`, or NULL.
uint64_t *census_find(const struct census *census, uint64_t address);

// The mapping's path, or "[anon]".
const char *mapping_name(const struct mapping *mapping);
