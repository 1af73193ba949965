// A sound model (model.h) of Perl's heap.
#pragma once

#include "model.h"

#define PERL_MODEL_VALUES 12

struct target *perl_heap_model(bool newest);
