// What the files of this folder share. core_open() takes the steps in this order.
#pragma once

#include "corefile/contents.h"

// Sets `segments`, `note_segments`, `from_gcore` and `gaps.cut_bytes`.
bool core_read_headers(struct core *core, struct error *err);
// Sets all that the notes tell.
bool core_read_notes(struct core *core, struct error *err);
// Sets `maps`.
void core_list_mappings(struct core *core);
// Once `modules` is set.
void core_name_heap(struct core *core);
void core_find_gaps(struct core *core);
// Sets `runs`, the first time. It may read the whole file. False if it was cancelled.
bool core_find_runs(struct core *core);

// The name of the program that compressed a file which starts with these bytes, or NULL.
const char *core_compressor(const uint8_t *bytes, size_t size);
bool core_read_at(const struct core *core, uint64_t offset, void *buffer, size_t size);
// Reads from one segment, and only what the file holds of it. Returns the count.
size_t core_read_held(const struct core *core, uint64_t address, void *buffer, size_t size);
// Whether the writer meant to save the page at `address`.
bool core_is_dumped(const struct core *core, uint64_t address);
// The value of an AT_* entry, or 0.
uint64_t core_auxiliary(const struct core *core, uint64_t type);
// As memory_find_file().
bool core_find_file(const struct core *core, const struct file_search *search);
