// /export/FORMAT and /debug/pprof/NAME: the exports, as the answer instead of a file.
#include "analysis/latest_objects.h"
#include "export/profile.h"
#include "http/reply.h"
#include "http/router.h"

#include <string.h>

// Without a pid it is every process that runs; or, once none does, the last figures of them all.
static bool gather(struct exchange *exchange, struct profile *profile)
{
    const struct inspection *inspection = exchange->inspection;
    bool only_running = !exchange->target && inspection_is_running(inspection);
    struct error_text refusal = {""};
    vec_each (each, &inspection->targets) {
        struct target *target = *each;
        if (exchange->target && target != exchange->target)
            continue;
        if (target_can(target, TARGET_SITES))
            target_sample(target);
        if (target_can(target, TARGET_SITES) && !(only_running && *target->snapshot.ended))
            profile_add(profile, &target->snapshot);
        refusal = *refusal.text ? refusal : error_text(&target->refusal);
    }
    return profile->snapshots.count || reply_fail(exchange, MHD_HTTP_CONFLICT, "nothing is traced%s%s",
                                                  *refusal.text ? ": " : "", refusal.text);
}

// A GET must not pause a process, so these are the holders that were last taken.
static bool gather_holders(struct exchange *exchange, struct profile *profile)
{
    vec_each (target, &exchange->inspection->targets)
        if ((!exchange->target || *target == exchange->target) && objects_latest(*target)->holders_generation)
            profile_add_holders(profile, &(*target)->snapshot, &objects_latest(*target)->holders);
    return profile->snapshots.count ||
           reply_fail(exchange, MHD_HTTP_CONFLICT,
                      "no holders have been taken yet; POST to /holders takes them");
}

static void send_profile(struct exchange *exchange, const struct profile_format *format, enum measure measure)
{
    SCOPED(profile_deinit) struct profile profile = {.measure = measure};
    const char *word = exchange_parameter(exchange, "measure");
    struct error err;
    if (!(word_in(exchange_parameter(exchange, "of") ?: "", "holders") ? gather_holders : gather)(exchange,
                                                                                                  &profile))
        return;
    if ((word && !measure_parse(word, &profile.measure, &err)) ||
        !profile_write(exchange_answer(exchange, MHD_HTTP_OK, MEDIA_TEXT), format, &profile, &err)) {
        reply_error(exchange, &err);
        return;
    }
    exchange->media_type = format->media_type;
    exchange->scripted = format->write == write_flamegraph;
    exchange->estimated = profile.estimated;
    exchange->incomplete = profile.incomplete;
}

static void answer_export(struct exchange *exchange, const char *rest)
{
    struct error err;
    const struct profile_format *format = profile_format_find(rest, &err);
    if (format)
        send_profile(exchange, format, MEASURE_LIVE_BYTES);
    else
        reply_fail(exchange, MHD_HTTP_NOT_FOUND, "%s", error_text(&err).text);
}

static const struct route export_route = {
    .path = "export", .scope = AT_ROOT | AT_PROCESS, .open = true, .answer = answer_export};
REGISTER(routes, export_route);

static void answer_pprof(struct exchange *exchange, const char *rest)
{
    bool allocs = strcmp(rest, "allocs") == 0;
    if (!allocs && strcmp(rest, "heap") != 0)
        reply_fail(exchange, MHD_HTTP_NOT_FOUND,
                   "the profiles are /debug/pprof/heap and /debug/pprof/allocs");
    else if (exchange_parameter(exchange, "seconds")) // its client would take our totals for a difference
        reply_fail(exchange, MHD_HTTP_BAD_REQUEST,
                   "there are no delta profiles; fetch two, and use pprof -base");
    else
        send_profile(exchange, profile_format_find("pprof", ERROR_LOGGED),
                     allocs ? MEASURE_TOTAL_BYTES : MEASURE_LIVE_BYTES);
}

static const struct route pprof_route = {
    .path = "debug/pprof", .scope = AT_ROOT | AT_PROCESS, .open = true, .answer = answer_pprof};
REGISTER(routes, pprof_route);
