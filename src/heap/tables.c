#include "heap/tables.h"

#include <malloc.h>
#include <sys/mman.h>

void *heap_table_create(size_t bytes)
{
    void *table = xcalloc(MAX(bytes, TABLE_MIN_BYTES), 1);
    uint64_t start = round_down((uint64_t)table, PAGE_BYTES);
    madvise((void *)start, (uint64_t)table + malloc_usable_size(table) - start, MADV_HUGEPAGE);
    return table;
}
