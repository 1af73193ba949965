// The start and the end of a reading of Perl's heap.
#pragma once

#include "perl/heap.h"
#include "runtime/objects.h"

// Close it even on failure.
bool perl_open(struct perl_heap *heap, struct modules *modules, struct error *err);
void perl_close(struct perl_heap *heap);
#define scoped_perl_heap SCOPED(perl_close)
// Notes what the reading has left out, and fails if it did not get to its end.
bool perl_finish(const struct perl_heap *heap, struct notes *notes, struct error *err);

typedef void head_visitor(void *context, struct arena_slot slot, const struct head *head);

// Counts the slots and marks the pads. `visit` may be NULL; it gets each value by rising address. False if it
// was cancelled.
bool perl_take_stock(struct perl_heap *heap, head_visitor *visit, void *context);
