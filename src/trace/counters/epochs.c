#include "trace/counters/epochs.h"

void epochs_read(const struct trace *trace, struct epochs *epochs)
{
    uint32_t logged = trace->region.head->usage.epochs;
    scoped_free struct epoch *ring = xcalloc(REGION_EPOCHS, sizeof *ring);
    region_read(&trace->region, offsetof(struct region, epochs), ring, REGION_EPOCHS * sizeof *ring);
    // Entries that the agent has written over as we read are left out.
    uint32_t first = MAX(trace->region.head->usage.epochs + 1, REGION_EPOCHS) - REGION_EPOCHS;
    *epochs = (struct epochs){0};
    for (uint32_t i = first; i < logged && epochs->log.count < REGION_EPOCHS; i++)
        epochs->collections = vec_push(&epochs->log, ring[i % REGION_EPOCHS])->collections;
    uint64_t now = 0;
    if (load_path_read(&trace->access.memory, &trace->scripts.collections, &now))
        epochs->collections = (uint32_t)now;
}

int64_t epochs_age(const struct epochs *epochs, uint32_t born)
{
    size_t before = vec_count_up_to(&epochs->log, began, born);
    return before ? (int64_t)(epochs->collections - epochs->log.items[before - 1].collections) : -1;
}
