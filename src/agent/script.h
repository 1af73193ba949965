// Sites with script lines, from the reader that a runtime's plugin has supplied.
#pragma once

#include "agent/unwind.h"

uint32_t script_site(struct thread *thread, struct caller caller, enum site_kind kind);

// The site of an allocation; 0 if there is no room for a new one.
INLINE uint32_t site_of(struct thread *thread, struct caller caller, enum site_kind kind)
{
    return unlikely(config.settings.script.next) ? script_site(thread, caller, kind)
                                                 : unwind_site(thread, caller, kind);
}
