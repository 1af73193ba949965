#include "report/caveats.h"

#include "agent/image.h"
#include "base/units.h"

#include <math.h>

#define FIXED_LIMITS (SHORTAGE_THREADS | SHORTAGE_MAPPINGS | SHORTAGE_LOCK)

static const char *const missing_growth[DOUBTS] = {
    [DOUBT_SHARED] = "it is in shared memory; `maps` shows which",
    [DOUBT_RUNTIME] = "it is probably in the runtime's own heap; see `types` and `rss`",
    [DOUBT_OLDER] =
        "it is probably memory that was allocated earlier, and has only now been written; see `rss`",
    [DOUBT_KEPT] =
        ("it is either free memory that the allocator keeps, or taken by an allocator that we do not "
         "know; `rss` shows which"),
    [DOUBT_UNKNOWN] =
        "it is probably taken by an allocator that we do not know, or by bare system calls; see `maps`",
    [DOUBT_STACK] =
        "it is in the main thread's stack, which deep recursion or large local variables have grown",
};

static void note_doubt(struct table *table, const struct stats *stats)
{
    struct short_text size = format_size((double)stats->doubted_bytes);
    if (stats->doubt == DOUBT_FREES)
        table_note(table,
                   "the sites hold %s more than the process can have: unless those blocks were never "
                   "written, they are freed in a way that we do not see",
                   size.text);
    else if (stats->doubt)
        table_note(table, "the process has grown by %s that no site explains: %s", size.text,
                   missing_growth[stats->doubt]);
}

static void note_stacks(struct table *table, unsigned shortages)
{
    if (shortages & SHORTAGE_STACKS)
        table_note(table, "the agent had no room for more stacks, and counts their blocks under (other "
                          "stacks); use a lower --bt, or a higher --memory-limit");
    if (shortages & SHORTAGE_PAGES)
        table_note(table, "the agent had no room to note all of the process's mappings, so some stacks may "
                          "be cut short or lack script lines; use a higher --memory-limit");
    if (shortages & SHORTAGE_MODULES)
        table_note(table,
                   "the agent follows at most %s libraries; a stack ends at a bare address in any other",
                   format_count(REGION_MODULES_MAX - 1).text);
    else if (shortages & SHORTAGE_MODULE_ROOM)
        table_note(table, "the agent had no room for more libraries, and a stack ends at a bare address in "
                          "the latest; attach again, or use a higher --memory-limit");
}

static void note_dropped(struct table *table, const struct stats *stats)
{
    struct short_text count = format_count(stats->dropped);
    if (!(stats->shortages & FIXED_LIMITS))
        table_note(table,
                   "these figures are incomplete: the agent had no room for %s allocations, threads, "
                   "mappings or children; use a higher --memory-limit",
                   count.text);
    else
        table_note(table, "these figures are incomplete: %s allocations or mappings were not counted",
                   count.text);
    if (stats->shortages & SHORTAGE_THREADS)
        table_note(table, "the agent counts in at most %s threads at a time",
                   format_count(AGENT_THREADS_MAX).text);
    if (stats->shortages & SHORTAGE_MAPPINGS)
        table_note(table, "the agent follows at most %s mappings at a time",
                   format_count(REGION_RANGES_MAX).text);
    if (stats->shortages & SHORTAGE_LOCK)
        table_note(table, "a thread was held up inside the agent, and the others did not wait for it");
}

static void note_uncounted_calls(struct table *table, unsigned shortages)
{
    if (shortages & SHORTAGE_HIDDEN_NEW)
        table_note(
            table,
            "C++ objects may be missing: the program is stripped, and does not export the operator new of "
            "the allocator that is linked into it; run it unstripped, or link it with -rdynamic");
    if (shortages & SHORTAGE_UNCOUNTED_NEW)
        table_note(
            table,
            "blocks from an allocation function that can throw, such as mi_new, are missing: the program is "
            "linked without the form that cannot, such as mi_malloc; link it without --gc-sections");
    if (shortages & SHORTAGE_SEGMENT_SIZE)
        table_note(table, "a System V segment is missing, because the process may not be allowed to ask for "
                          "its size; `maps` shows it");
}

static void note_sampling(struct table *table, const struct stats *stats)
{
    const struct sampling_stats *sampling = &stats->sampling;
    scoped_free char *cost = isnan(sampling->cost_percent)
                                 ? xstrdup("")
                                 : xasprintf("; it takes about %.1f%% of a core", sampling->cost_percent);
    if (stats->shortages & SHORTAGE_THINNED)
        table_note(table,
                   "these figures are estimates: memory was short, so tracing thinned itself to sampling");
    else if (!sampling->automatic)
        table_note(table, "these figures are estimates from sampling");
    else if (sampling->bytes)
        table_note(
            table,
            "these figures are estimates from sampling, once per %s, as exact tracing would cost too much%s",
            format_size((double)sampling->bytes).text, cost);
    else
        table_note(table, "these figures are estimates from sampling while the process was busy; tracing is "
                          "exact again, and `reset` starts afresh");
}

void caveats_add(struct table *table, const struct stats *stats)
{
    table->estimated |= stats->estimated;
    table->incomplete |= stats_are_incomplete(stats);
    if (stats->estimated || stats->shortages & SHORTAGE_THINNED)
        note_sampling(table, stats);
    note_stacks(table, stats->shortages);
    if (stats->dropped)
        note_dropped(table, stats);
    if (stats->shortages & SHORTAGE_NO_HOOKS)
        table_note(table, "the process has loaded an allocator that could not be hooked, and its blocks are "
                          "missing; attach again");
    else if (stats->shortages & SHORTAGE_LATE_HOOKS)
        table_note(table, "the process has loaded an allocator since the attach, and any blocks that came "
                          "before it was hooked are missing; `reset` starts afresh");
    if (stats->shortages & SHORTAGE_UNSEEN_FREES)
        table_note(table,
                   "live figures may be too high: the program frees some blocks with no call that can be "
                   "hooked, and each counts as live until its address is handed out again");
    note_uncounted_calls(table, stats->shortages);
    note_doubt(table, stats);
}
