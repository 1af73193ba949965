// What the threads' seccomp filters allow at an install. Each thread can have its own. For tracer jobs that
// have stopped them all.
#pragma once

#include "inject/seccomp.h"
#include "inject/stop.h"

// The thread to borrow: stop_volunteer(), unless another has fewer filters.
struct stopped_thread *permits_volunteer(const struct stop *stop);
// The `enum permit` that every thread's filter grants the agent at `image_base`. `borrowed` is the
// volunteer's.
uint32_t permits_find(const struct stop *stop, const struct seccomp *borrowed, uint64_t image_base,
                      bool follow_forks);
