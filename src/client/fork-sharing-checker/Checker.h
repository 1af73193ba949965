/* For programs that take their own page dumps and copy-on-write reports. Link with -lfork-sharing-checker.
 *
 * The output is named `name`, then `extra` (which may be NULL), then "-PID" if `pid` is true. A failure is
 * one line on standard error, and the program goes on. The work is done by the meminspect that was built or
 * installed with the library, or by the one that $MEMINSPECT names. Not for use in a signal handler. */
#ifndef FORK_SHARING_CHECKER_H
#define FORK_SHARING_CHECKER_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes a dump of this process, a directory for `meminspect share -r REF -t TARGET`. It needs root. */
void forkSharingChecker(const char *name, const char *extra, bool pid);

/* Follows copy-on-write in this process, but not in its children. When the process ends, the report is
 * written to that name with ".txt" added. */
void forkSharingCOWTracker(const char *name, const char *extra, bool pid);

/* Writes the report now, to this name with ".txt" added, and counts on from zero. */
void forkSharingCOWDump(const char *name, const char *extra, bool pid);

#ifdef __cplusplus
}
#endif

#endif
