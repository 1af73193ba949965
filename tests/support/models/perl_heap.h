// A sound model (model.h) of Perl's heap.
#pragma once

#include "model.h"
#include "perl/build.h"
#include "perl/structures.h"

#define PERL_MODEL_VALUES 15

struct target *perl_heap_model(unsigned version, bool threads);
// Gives the current model a Perl's symbols. Returns its interpreter, which is empty.
uint64_t perl_interpreter_model(unsigned version, bool threads);
