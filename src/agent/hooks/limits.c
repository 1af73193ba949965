#include "agent/hooks/limits.h"

#include "agent/fork.h"
#include "agent/stacks/known_pages.h"

#include <asm/resource.h>
#include <asm/unistd.h>

#define NAP_NS 2000000
#define NAPS 1000

static enum address_limit limit_of(uint32_t resource)
{
    return resource == RLIMIT_AS        ? LIMIT_ADDRESS_SPACE
           : resource == RLIMIT_DATA    ? LIMIT_DATA
           : resource == RLIMIT_MEMLOCK ? LIMIT_LOCKED
                                        : ADDRESS_LIMITS;
}

// The pid of a prlimit() is taken for its own, which the agent may not be allowed to ask for.
bool limits_before(struct call *call, uint64_t number, const uint64_t *args)
{
    if (number != __NR_setrlimit && number != __NR_prlimit64)
        return false;
    args += number == __NR_prlimit64;
    enum address_limit limit = limit_of((uint32_t)args[0]);
    if (limit == ADDRESS_LIMITS || !args[1] || !(LOAD(config.settings.permits) & PERMIT_WAIT))
        return false;
    fork_settle();
    if (!LOAD(state.counting) || !pages_readable(args[1], sizeof(uint64_t)) ||
        *(const uint64_t *)args[1] >= LOAD(config.settings.least_limits[limit]))
        return false;
    STORE(config.settings.least_limits[limit], 0); // the inspector may be dead: wait only once
    STORE(REGION->usage.lowered_limit, limit + 1);
    call->notes.wait.word = 1;
    call->notes.wait.naps = NAPS;
    call->notes.wait.seconds = 0;
    call->notes.wait.nanoseconds = NAP_NS;
    return true;
}
