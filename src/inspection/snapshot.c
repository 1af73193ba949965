#include "inspection/snapshot.h"

#include <string.h>

void snapshot_set_killed(struct snapshot *snapshot, int signal)
{
    if (sigabbrev_np(signal))
        snprintf(snapshot->ended, sizeof snapshot->ended, "killed by SIG%s", sigabbrev_np(signal));
    else
        snprintf(snapshot->ended, sizeof snapshot->ended, "killed by signal %d", signal);
}

void snapshot_deinit(struct snapshot *snapshot)
{
    free(TAKE(snapshot->command));
    stats_deinit(&snapshot->stats);
}
