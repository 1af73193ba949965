// Sound models of an interpreter's thread in the middle of a script, and the script reader that walks it.
//
// A script reader runs inside the interpreter, and trusts what the interpreter guarantees. So model_damage()
// changes only what may really hold anything, and each model's file says what that is.
#pragma once

#include "agent/stacks/reader.h"
#include "model.h"

#define SCRIPT_MODEL_FRAMES 4 // that each sound model shows
#define PERL_MODEL_VERSION(choice) (26 + 2 * (unsigned)((choice) % 10))

// tests/support/rules.mk builds each reader with its own names for these functions.
struct script_reader {
    __typeof__(script_next) *next;
    __typeof__(script_describe) *describe;
    __typeof__(script_top_frame_key) *top_frame_key;
};

#define SCRIPT_READER(language)                                                                     \
    __typeof__(script_next) language##_script_next;                                                 \
    __typeof__(script_describe) language##_script_describe;                                         \
    __typeof__(script_top_frame_key) language##_script_top_frame_key;                               \
    static const struct script_reader reader = {language##_script_next, language##_script_describe, \
                                                language##_script_top_frame_key}

struct script_model {
    struct target *target;
    const struct script_reader *reader;
    uint64_t facts[SCRIPT_FACT_BYTES / WORD];
    uint64_t thread; // the thread-local variable that leads to the interpreter's state
    uint64_t frame;  // the innermost; in Perl, the current statement
    uint64_t state;  // a word that says whether frames may be read; see the model's file
};

struct script_model python_script_model(unsigned minor);
struct script_model ruby_script_model(unsigned minor);
struct script_model perl_script_model(unsigned version, bool threads);
// For those three: has the runtime's plugin find the `facts`.
void script_model_plan(struct script_model *model);
void script_model_deinit(struct script_model *model);
#define scoped_script_model SCOPED(script_model_deinit)

#define SCRIPT_STACK_MAX 16

struct script_stack {
    uint64_t top_key, collections;
    size_t count;
    struct script_frame {
        uint64_t key;
        struct script_name name;
    } frames[SCRIPT_STACK_MAX];
};

// Walks the frames as the agent does, at a depth of 0 unless `named`.
struct script_stack script_model_walk(const struct script_model *model, bool named);
