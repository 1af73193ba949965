#include "base/regex.h"

#include <stddef.h>

bool regex_compile(const char *pattern, regex_t *regex, struct error *err)
{
    char reason[128];
    int failure = regcomp(regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (failure)
        regerror(failure, regex, reason, sizeof reason);
    return !failure || error_usage(err, "'%s' is not a regular expression: %s", pattern, reason);
}
