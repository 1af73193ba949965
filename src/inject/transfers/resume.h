// Finishing the transfers (blocking reads, writes, sends and the like) that our stops cut short, so that the
// program gets the full count.
#pragma once

#include "inject/thread.h"
#include "inject/transfers/resume_room.h"
#include "memory/module.h"

// For a thread that we have just stopped: if that cut a transfer short, sends it to a stub that does the
// rest. The stub goes into the padding after a module's code, and needs no tracer.
// If the call began after we looked and that is not safe, it returns its short count, and resume_leave() says
// so.
void resume_cut_transfer(struct resume_room *room, struct stopped_thread *thread);
// Whether resume_cut_transfer() would find a transfer that was cut.
bool resume_is_due(struct resume_room *room, const struct stopped_thread *thread);
// Counts a call that a stop has ended early for good.
void resume_note_failure(const struct process *process);
// Call outside a tracer job. Takes out the stub that our stops have put in, once the transfers have ended; it
// waits a moment for that, and stops nothing. A notice says so if the stub has to stay.
void resume_leave(const struct process *process);

// The address of a stub that an earlier inspector had to leave, or 0.
uint64_t resume_find_stub(const struct modules *modules);
// For a job that holds every thread, of which none is in that stub or will return to it.
void resume_erase_stub(const struct stopped_thread *thread, const struct modules *modules,
                       const struct memory *memory, uint64_t stub);
