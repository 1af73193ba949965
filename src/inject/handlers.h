// The signal handlers that stopped threads are in. For tracer jobs.
#pragma once

#include "inject/stopped.h"

typedef bool address_test(const void *context, uint64_t address);

// Whether some thread is in one that will return to an address that `matters`.
bool handlers_return_to(struct modules *modules, const struct stop *stop, const struct maps *maps,
                        address_test *matters, const void *context);
