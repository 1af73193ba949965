#include "graph/large_table.h"

#include <malloc.h>
#include <sys/mman.h>

#include "base/page.h"
#include "proc/own_memory.h"

void *large_table_create(size_t bytes)
{
    void *table = xcalloc(MAX(bytes, TABLE_MIN_BYTES), 1);
    uint64_t start = round_down((uint64_t)table, page_bytes());
    // Each table wastes part of a huge page, which with 64K pages is far larger than most tables.
    bool wants_huge_pages =
        own_memory_allows(4 * TABLE_MIN_BYTES) && huge_page_bytes() <= MAX(TABLE_MIN_BYTES, bytes / 8);
    madvise((void *)start, (uint64_t)table + malloc_usable_size(table) - start,
            wants_huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return table;
}
