#include "cli/progress_line.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EVERY_MS 100
#define CLEAR_LINE "\r\033[K"

static uint64_t due_ms; // 0 while stopped
static bool shown;

void progress_line_start(uint64_t delay_ms)
{
    bool visible = isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
    due_ms = visible ? clock_now_ms() + delay_ms : 0;
}

void progress_line_step(void *context, const char *what, uint64_t done, uint64_t total)
{
    (void)context;
    if (!due_ms || clock_now_ms() < due_ms)
        return;
    scoped_free char *safe = text_printable(what);
    fprintf(stderr, CLEAR_LINE "%.50s", safe);
    if (total)
        fprintf(stderr, " %.0f%%", 100.0 * (double)MIN(done, total) / (double)total);
    fputs(" (Ctrl-C cancels)", stderr);
    shown = true;
    due_ms = clock_now_ms() + EVERY_MS;
}

void progress_line_clear(void)
{
    if (shown)
        fputs(CLEAR_LINE, stderr);
    shown = false;
}

void progress_line_stop(void)
{
    due_ms = 0;
    progress_line_clear();
}
