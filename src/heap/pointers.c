#include "heap/pointers.h"

void pointers_flush(struct pointers *pointers)
{
    uint32_t targets[FIND_BATCH];
    size_t found = 0;
    blocks_find_many(pointers->blocks, pointers->addresses, pointers->count, targets);
    for (size_t i = 0; i < pointers->count; i++) {
        pointers->sources[found] = pointers->sources[i];
        targets[found] = targets[i];
        found += targets[i] != NO_BLOCK;
    }
    pointers->count = 0;
    pointers->visit(pointers->context, pointers->sources, targets, found);
}
