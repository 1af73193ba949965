#include "inspection/snapshot.h"

void snapshot_deinit(struct snapshot *snapshot)
{
    free(TAKE(snapshot->command));
    vec_deinit(&snapshot->stats.sites);
}
