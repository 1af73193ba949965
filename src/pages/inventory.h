// Every page that one process has at one moment: taken from the process, or read from a dump.
// It costs 8 bytes for each such page, and nothing for address space that is not in use.
#pragma once

#include "base/page.h"
#include "proc/pagemap.h"
#include "proc/smaps.h"
#include "trace/installed_agent.h"

// An entry is pagemap's, with three bits of our own.
#define INVENTORY_ZERO (1ULL << 60)
#define INVENTORY_HUGE (1ULL << 59)
#define INVENTORY_STRUCK PAGEMAP_GUARD // clear, for the inventory's owner to use

struct inventory_run {
    uint64_t start, end;
    size_t first; // in `entries`
};

struct inventory {
    pid_t pid;                      // 0 for a dump
    size_t dump_page_bytes;         // of the machine that a dump is from; else 0
    bool exact;                     // the entries hold frame numbers
    bool scanned;                   // by PAGEMAP_SCAN; else too few are marked zero, and too many huge
    struct smaps smaps;             // with `usage` only if that was asked for
    agent_mapping_list ours;        // our agent's mappings, which have no entries
    VEC(struct inventory_run) runs; // by rising address
    VEC(uint64_t) entries;
};

enum inventory_part {
    INVENTORY_PAGES = 1 << 0,
    INVENTORY_USAGE = 1 << 1,
};

// The process runs on meanwhile, and nothing in it changes. Call inventory_deinit() even on failure.
bool inventory_take(struct inventory *inventory, const struct process *process, unsigned parts,
                    struct error *err);
void inventory_deinit(struct inventory *inventory);
#define scoped_inventory SCOPED(inventory_deinit)

static inline size_t inventory_page_bytes(const struct inventory *inventory)
{
    return inventory->dump_page_bytes ?: page_bytes();
}

// Adds a page above all the others.
void inventory_add(struct inventory *inventory, uint64_t address, uint64_t entry);

static inline bool inventory_is_ours(const struct inventory *inventory, const struct mapping *mapping)
{
    return agent_mappings_at(&inventory->ours, mapping->start) != NULL;
}

// Whether the page takes up memory: it is present, and not the kernel's page of zeros.
static inline bool entry_is_mapped(uint64_t entry)
{
    return (entry & (PAGEMAP_PRESENT | INVENTORY_ZERO)) == PAGEMAP_PRESENT;
}

// A place in a walk over the pages that have an entry.
struct inventory_page {
    uint64_t address;
    uint64_t *entry; // NULL after the last page
    const struct inventory_run *run, *last;
    uint64_t end, bytes;
};

// The first page in [start, end).
struct inventory_page inventory_seek(const struct inventory *inventory, uint64_t start, uint64_t end);

static inline struct inventory_page inventory_first(const struct inventory *inventory,
                                                    const struct mapping *mapping)
{
    return inventory_seek(inventory, mapping->start, mapping->end);
}

static inline void inventory_step(struct inventory_page *page)
{
    page->address += page->bytes;
    if (page->address == page->run->end)
        page->address = page->run < page->last ? (++page->run)->start : page->end;
    page->entry = page->address < page->end ? page->entry + 1 : NULL;
}

// The entry of the page that holds `address`, or NULL.
uint64_t *inventory_find(const struct inventory *inventory, uint64_t address);

// The mapping's path, or "[anon]".
const char *mapping_name(const struct mapping *mapping);
