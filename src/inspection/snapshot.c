#include "inspection/snapshot.h"

void snapshot_deinit(struct snapshot *snapshot)
{
    free(TAKE(snapshot->command));
    stats_deinit(&snapshot->stats);
}
