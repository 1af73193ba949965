// --fail-on-leak: each target is judged as we leave it.
#include "cli/fail_on_leak.h"

#include "analysis/trends.h"
#include "analysis/verdicts.h"
#include "base/progress.h"
#include "base/units.h"
#include "cli/options.h"
#include "commands/heap/leaks.h"

static bool wanted;

OPTION(fail_option, .name = "--fail-on-leak", .topic = OPTIONS_OUTPUT,
       .help = "exit with 3 if anything is growing at the end, or `leaks` found lost blocks")
{
    return wanted = true;
}

bool fail_on_leak_take_over(void)
{
    bool given = wanted;
    wanted = false;
    return given;
}

static void judge(struct target *target)
{
    if (!wanted)
        return;
    uint64_t lost = leaks_found(target);
    if (lost) {
        target->inspection->leak_found = true;
        progress_notice("pid %d leaks: nothing points to %s of its blocks", target->snapshot.pid,
                        format_count((int64_t)lost).text);
    }
    trends_finish(target);
    scoped_vec finding_list findings = {0};
    verdicts_list(target, &findings);
    const struct finding *worst = NULL;
    vec_each (finding, &findings) // prefer the fastest-growing site to a total
        if (finding->judgement.verdict == VERDICT_GROWING && (!worst || (finding->site && !worst->site)))
            worst = finding;
    if (worst) {
        target->inspection->leak_found = true;
        progress_notice("pid %d leaks: %s grows by %s a second", target->snapshot.pid,
                        worst->site ? stack_location(worst->site->stack) : subject_name(worst->subject),
                        format_size(worst->judgement.bytes_per_s).text);
    } else if (!lost && trends_of(target)->samples < VERDICT_SAMPLES_MIN &&
               target == target->inspection->targets.items[0]) {
        progress_notice(
            "--fail-on-leak had too few samples of pid %d to judge; run longer, or shorten --interval",
            target->snapshot.pid);
    }
}

static const struct extension gate = {.stage = STAGE_JUDGING, .leave = judge};
REGISTER(extensions, gate);
