// What will work here, what will not, and how to mend it.
#pragma once

#include "proc/process.h"
#include "report/table.h"

// Checks this machine, and with `process` that process too. False if something keeps us from tracing.
bool doctor_examine(const struct process *process, struct table *table);
