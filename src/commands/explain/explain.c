#include "commands/explain/explain.h"

#include "analysis/latest_objects.h"
#include "base/units.h"
#include "commands/columns.h"
#include "commands/explain/prose.h"
#include "commands/explain/summary.h"
#include "commands/walk_terms.h"
#include "memory/file_places.h"

#include <math.h>
#include <string.h>

static const struct column columns[] = {
    COLUMN("finding", "FINDING", COLUMN_TEXT,
           .help = "oom, growing, spike, held, lost, free, threads, mappings, shared, files, unshared, "
                   "cgroup or unexplained"),
    COLUMN("bytes", "SIZE", COLUMN_BYTES, .words = "size", .help = "how much memory it is about"),
    COLUMN("growth_bytes_per_s", "GROWTH", COLUMN_RATE, .words = "growth", .help = "how fast that rises"),
    COLUMN("subject", "SUBJECT", COLUMN_TEXT, .help = "the holder, site, type, mapping or process"),
    COLUMN("location", "LOCATION", COLUMN_TEXT,
           .help = "the program's line that allocated it, if the agent saw that"),
    COLUMN("evidence", "EVIDENCE", COLUMN_TEXT, .help = "why we say so"),
    COLUMN("next", "NEXT", COLUMN_TEXT, .help = "a command line that shows more"),
    COLUMN("pid", "PID", COLUMN_ID, .help = "the process"),
    COLUMN("headline", "HEADLINE", COLUMN_TEXT, .detail = true, .help = "the finding as one sentence"),
    COLUMN("caller", "CALLER", COLUMN_TEXT, .detail = true, .help = "of that line"),
    COLUMN("time_left_ms", "LEFT", COLUMN_MS, .detail = true, .help = "until its limit, at this rate"),
    COLUMN("command", "COMMAND", COLUMN_TEXT, .detail = true, .help = "`next`, as it is typed at the prompt"),
};

// A new string that a shell reads as the one word `word`.
static char *quote_for_shell(const char *word)
{
    if (*word && !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./")])
        return xstrdup(word);
    char *quoted = xstrdup("'");
    for (; *word; word++)
        text_append(&quoted, *word == '\'' ? "'\\''" : "%c", *word);
    text_append(&quoted, "'");
    return quoted;
}

// A file cannot answer all that a process can, nor be watched for longer.
static const char *next_command(const struct finding *finding)
{
    const struct target *target = finding->target;
    const char *command = finding->command;
    if (!target->options->path)
        return command;
    if (target_can(target, TARGET_SAVED))
        return strcmp(command, "doctor") == 0 ? "status" : command;
    if (text_starts(command, "holders") || strcmp(command, "summary") == 0)
        return command;
    if (strcmp(command, "leaks") == 0 && objects_latest(finding->target)->holders_generation)
        return "holders";
    return text_starts(command, "sites") && target->snapshot.counted ? command : "trend";
}

static void append_option(void *line, const char *option, const char *path)
{
    scoped_free char *quoted = quote_for_shell(path);
    text_append(line, " %s %s", option, quoted);
}

static const char *command_line(struct table *table, const struct diagnosis *diagnosis,
                                const struct finding *finding)
{
    const struct target *target = finding->target;
    pid_t pid = target->snapshot.pid;
    if (target->options->path) {
        scoped_free char *path = quote_for_shell(target->options->path);
        const char *which = diagnosis->members.count > 1 ? table_text(table, " --pid %d", pid) : "";
        scoped_free char *places = xstrdup("");
        file_places_each_option(append_option, &places);
        return table_text(table, "meminspect report %s%s%s%s %s", *path == '-' ? "./" : "", path, which,
                          places, next_command(finding));
    }
    if (*target->snapshot.ended)
        return table_text(table, "meminspect run --record -- COMMAND");
    if (finding->subcommand)
        return table_text(table, "meminspect %s %d", finding->subcommand, pid);
    if (strcmp(finding->command, "doctor") == 0)
        return table_text(table, "meminspect doctor %d", pid);
    bool read_only = target->options->no_inject && !text_starts(finding->command, "sites");
    if (text_starts(finding->command, "explain"))
        return table_text(table, "meminspect explain %d%s%s", pid, finding->command + strlen("explain"),
                          read_only ? " --no-inject" : "");
    scoped_free char *command = quote_for_shell(finding->command);
    return table_text(table, "meminspect attach %d%s -e %s", pid,
                      read_only             ? " --no-inject"
                      : finding->needs_time ? " -e 'wait 10s'"
                                            : "",
                      command);
}

// The next frame of the program's own, or NULL.
static const char *describe_caller(struct table *table, struct stack *stack)
{
    const struct frame *blamed = stack ? stack_blamed(stack) : NULL;
    const frame_list *frames = blamed ? stack_frames(stack) : NULL;
    for (const struct frame *frame = blamed; frame && ++frame < frames->items + frames->count;) {
        if (!frame->wrapper && frame->script == blamed->script) {
            scoped_free char *text = frame_describe(frame);
            return table_copy_text(table, text);
        }
    }
    return NULL;
}

static void add_row(struct table *table, const struct diagnosis *diagnosis, const struct finding *finding)
{
    bool grows = finding->bytes_per_s > 0;
    TABLE_ROW(table, TEXT(finding_kind_names[finding->kind]), NUMBER(finding->bytes ?: UNKNOWN),
              REAL(grows ? finding->bytes_per_s : NAN), TEXT(table_copy_text(table, finding->subject)),
              TEXT(table_copy_text(table, finding->location)),
              TEXT(table_copy_text(table, finding->evidence)), TEXT(command_line(table, diagnosis, finding)),
              NUMBER(finding->target->snapshot.pid), TEXT(table_copy_text(table, finding->headline)),
              TEXT(describe_caller(table, finding->stack)), REAL(grows ? finding->time_left_ms : NAN),
              TEXT(table_copy_text(table, next_command(finding))));
    table->estimated |= finding->estimated;
    table->incomplete |= finding->kind == FINDING_UNEXPLAINED;
}

static void fill(struct table *table, struct inspection *inspection, const struct diagnosis_terms *terms)
{
    SCOPED(diagnosis_deinit) struct diagnosis diagnosis;
    diagnosis_make(&diagnosis, inspection, terms);
    vec_each (finding, &diagnosis.findings.list)
        add_row(table, &diagnosis, finding);
    summary_add(table, &diagnosis);
    table->write_prose = prose_write;
}

void explain_fill(struct table *table, struct inspection *inspection, const struct diagnosis_terms *terms)
{
    table_add_columns(table, columns, COUNT_OF(columns));
    table->report = "explain";
    table->pid = (terms->only ?: inspection->targets.items[0])->snapshot.pid;
    fill(table, inspection, terms);
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    if (!request->target)
        return error_set(err, "there is no process to explain");
    struct diagnosis_terms terms = {.only = request->chosen ? diagnosis_scope(request->target) : NULL,
                                    .keep_surveys = request_has(request, "last"),
                                    .time_given = request->first_loose,
                                    .walk = walk_terms_of(request)};
    terms.may_wait = request->may_wait && (terms.time_given || !terms.keep_surveys);
    if (terms.time_given && !parse_duration(request->args[0], &terms.time_ms, err))
        return false;
    if (terms.time_ms && !request->may_wait)
        table_note(table, "it does not wait here, and judges the time since the attach");
    fill(table, request->inspection, &terms);
    return true;
}

static const struct command explain = {
    .name = "explain",
    .arguments = "[TIME] [last] " WALK_ARGUMENTS,
    .help = "the diagnosis: what grows, who holds the memory, and what to do next",
    .topic = TOPIC_OVERVIEW,
    .flags = PAUSES | ONCE | TAKES_TIME,
    .keywords = "last " WALK_KEYWORDS,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, explain);
