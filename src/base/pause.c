#include "base/pause.h"

#include "base/units.h"

#include <stdatomic.h>

static _Atomic uint64_t current_ms = PAUSE_DEFAULT_MS;

uint64_t pause_limit_ms(void)
{
    return current_ms;
}

uint64_t pause_set_limit_ms(uint64_t limit_ms)
{
    return atomic_exchange(&current_ms, limit_ms);
}

bool pause_check(const char *subject, double forecast_ms, struct error *err)
{
    return forecast_ms <= (double)current_ms ||
           error_of_kind(err, ERROR_PAUSE, "%s would stop for roughly %s, and --max-pause is %s", subject,
                         format_duration(forecast_ms).text, format_duration((double)current_ms).text) ||
           error_remedy(err, "raise it, or give `--max-pause none`");
}
