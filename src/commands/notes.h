// What the reports on objects share.
#pragma once

#include "report/command.h"
#include "runtime/objects.h"

// Passes a source's notes and doubts on to the table.
void table_take_notes(struct table *table, const struct notes *notes);
// Says so if figures taken at `time_ms` are older than the report.
void table_note_age(struct table *table, int64_t time_ms);
// For a report of resident memory: marks it as an estimate if the target's memory is saved.
void table_note_residency(struct table *table, const struct target *target);
// Rounded; unknown if either figure is, or if there are no objects.
int64_t average_size(int64_t bytes, int64_t count);

// The source that the request means, by its target and the word `native`, if it can still be asked.
const struct object_source *request_source(const struct request *request, const char *report,
                                           struct error *err);
// An ID of an object or a holder, in hexadecimal with 0x or in decimal. On failure `*id` is 0.
bool id_parse(const char *text, uint64_t *id);
// Says so if the target has a runtime whose objects no report can show, and names the tool that can.
void table_note_unseen_heap(struct table *table, const struct target *target);
// For a report on malloc's blocks, if a runtime beside them has objects that it leaves out.
void table_note_malloc_only(struct table *table, const struct target *target);
