// Page dumps, as fork-sharing-checker writes them: a directory with map.txt, map.json and, for each mapping,
// a file of frame numbers.
#pragma once

#include "pages/inventory.h"

// Takes an inventory and writes it. It makes the directory, or replaces the dump that is in it.
// Call inventory_deinit() even on failure.
bool dump_write(struct inventory *inventory, const struct process *process, const char *path,
                struct error *err);

// Call inventory_deinit() even on failure.
bool dump_read(struct inventory *inventory, const char *path, struct error *err);

// Parses the text of map.txt, which came from malloc and is taken over. Call maps_deinit() even on failure.
bool dump_parse_map(struct maps *maps, char *text, struct error *err);
// The text of map.txt that says the same as this text of map.json, or NULL.
char *dump_map_of_json(const char *json, struct error *err);

#define DUMP_RAW_FORMAT "0x%lx-0x%lx.raw"
#define DUMP_RAW_PATTERN "0x*-0x*.raw"
