#include "agent/hooks/limits.h"

#include "agent/fork.h"
#include "agent/stacks/known_pages.h"

#include <asm/resource.h>
#include <asm/unistd.h>

#define NAP_NS 2000000
#define NAPS 1000
#define SPINS 0xffffffffU // about as long

static enum address_limit limit_of(uint32_t resource)
{
    return resource == RLIMIT_AS        ? LIMIT_ADDRESS_SPACE
           : resource == RLIMIT_DATA    ? LIMIT_DATA
           : resource == RLIMIT_MEMLOCK ? LIMIT_LOCKED
                                        : ADDRESS_LIMITS;
}

// The inspector decides whether the limit is this process's own: the agent may not be allowed to ask for its
// pid.
bool limits_before(struct call *call, uint64_t number, const uint64_t *args)
{
    if (number != __NR_setrlimit && number != __NR_prlimit64)
        return false;
    int32_t pid = number == __NR_prlimit64 ? (int32_t)*args++ : 0;
    enum address_limit limit = limit_of((uint32_t)args[0]);
    if (limit == ADDRESS_LIMITS || !args[1])
        return false;
    fork_settle();
    // A request that is still there was never answered, so no inspector is watching.
    if (!LOAD(state.counting) || !pages_readable(args[1], sizeof(uint64_t)) ||
        *(const uint64_t *)args[1] >= config.settings.least_limits[limit] ||
        !SWAP_IF(REGION->usage.lowering, 0, LOWERING(pid, limit)))
        return false;
    if (config.settings.family)
        ADD(config.settings.family->lowerings, 1);
    bool may_nap = LOAD(config.settings.permits) & PERMIT_WAIT;
    call->notes.args[0] = (uint64_t)&REGION->usage.lowering;
    call->notes.wait.word = may_nap;
    call->notes.wait.naps = may_nap ? NAPS : SPINS;
    call->notes.wait.seconds = 0;
    call->notes.wait.nanoseconds = NAP_NS;
    return true;
}
