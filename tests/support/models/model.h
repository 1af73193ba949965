// A small made-up process, in which a test lays out a runtime's structures and then damages them.
//
// It has three mappings with unmapped gaps between them: a library, `data` for model_alloc(), and a `heap`
// that the test divides up itself. They are mapped at the same addresses in the test's own process, so code
// that runs inside a target can read them too. Hence only one model exists at a time.
#pragma once

#include "inspection/target.h"

#define MODEL_HEAP 0x210000800000UL
#define MODEL_CHANGE_BYTES 11 // of the input to model_damage(), for each change

struct model_options {
    const char *library; // its path
    uint64_t heap_bytes;
    bool swap_heap; // the heap is swapped out
};

// Returns the process, which has only `modules`. Its memory is zeroed.
struct target *model_create(struct model_options options);
void model_destroy(struct target **model);
#define scoped_model SCOPED(model_destroy)
bool model_is_mapped(uint64_t address);

// Zeroed memory in `data`, aligned to 16 bytes.
uint64_t model_alloc(size_t bytes);
// The same in the library, with a symbol for it. `name` must outlive the model.
uint64_t model_export(const char *name, size_t bytes);
// Gives the library a symbol at any address, such as that of a function in the test.
void model_define(const char *name, uint64_t address);

uint64_t model_get(uint64_t address);
// These write fields that model_damage() may change.
void model_put(uint64_t address, uint64_t word);
void model_put_number(uint64_t address, uint64_t number, unsigned bytes);
void model_put_bytes(uint64_t address, const void *bytes, size_t size);
// These write fields that it leaves alone, for a reader that is entitled to trust them.
void model_set(uint64_t address, uint64_t word);
void model_set_number(uint64_t address, uint64_t number, unsigned bytes);
// A copy of `text` in `data`, which may be damaged.
uint64_t model_text(const char *text);
// Writes an x86-64 instruction whose operand is `variable`, relative to the pc. Returns the next address.
uint64_t model_put_load(uint64_t address, const char *opcode, uint64_t variable);

// A change is 2 bytes that choose a field, 1 that says what to do to it, and 8 for the operand.
void model_damage(const uint8_t *changes, size_t size);
