// Every process that has memory, as a table. It reads /proc files, and nobody's memory.
#pragma once

#include "base/map.h"
#include "proc/listing.h"
#include "report/table.h"

// What earlier looks saw, for the growth. All zeros is an empty one.
struct process_list {
    struct lister lister;
    struct map seen; // by pid
};

void process_list_read(struct process_list *list, struct table *table);
void process_list_deinit(struct process_list *list);

// A command line without the folder of its program.
const char *short_command(const char *command);
