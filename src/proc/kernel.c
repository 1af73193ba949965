#include "proc/kernel.h"

#include <string.h>
#include <sys/utsname.h>

bool kernel_is_at_least(const char *release)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, release) >= 0;
}
