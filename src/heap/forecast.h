// How long a survey will stop a process, told beforehand from a sample of its memory.
#pragma once

#include "heap/heap.h"
#include "heap/survey_options.h"

// `heap` need only have its arenas and their segments. It errs on the long side.
double forecast_stop_ms(struct space *space, const struct heap *heap, const struct survey_options *options);
