// Says whether this user may sample its own page faults: "yes", or the kernel's reason.
#include "target.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

int main(void)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_PAGE_FAULTS,
                                   .sample_period = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    say("%s", syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0 ? "yes" : strerror(errno));
}
