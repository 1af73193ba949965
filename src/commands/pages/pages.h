// The tables about pages, for front ends that keep the measurement to draw more from it.
#pragma once

#include "inspection/target.h"
#include "pages/group.h"
#include "pages/sharing.h"
#include "report/table.h"

// Each fills an empty table.
void maps_table(struct table *table, struct target *target, const struct inventory *inventory);
void sharing_table(struct table *table, const struct sharing *sharing);

// The process that `sharing` compares with unless it is told: the parent, or anyone if we may not read that.
pid_t sharing_default_peer(const struct process *process);

struct group_tables {
    struct table members; // it says everything; the other two are parts of it, laid out for reading
    struct table pairs, totals;
};

// They point into the group. False if it was cancelled.
bool group_tables_fill(struct group_tables *tables, const struct group *group);
void group_tables_deinit(struct group_tables *tables);
