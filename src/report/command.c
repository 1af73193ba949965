#include "report/command.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pause.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "inspection/oom_kill.h"
#include "inspection/sum.h"
#include "proc/own_memory.h"
#include "report/caveats.h"

#include <ctype.h>
#include <string.h>

#define SUM "sum"

static int compare_commands(const void *left, const void *right)
{
    const struct command *a = *(const struct command *const *)left,
                         *b = *(const struct command *const *)right;
    return COMPARE(a->topic, b->topic) ?: strcmp(a->name, b->name);
}

void commands_list(command_list *list)
{
    registry_each (command, commands)
        vec_push(list, *command);
    vec_sort(list, compare_commands);
}

const struct command *command_find(char *const *words, size_t count, size_t *used, struct error *err)
{
    scoped_free char *pair = xasprintf("%s %s", words[0], count > 1 ? words[1] : "");
    struct nearest nearest = {.typed = words[0]};
    for (*used = 2; *used > 0; --*used) {
        registry_each (command, commands) {
            if (strcasecmp((*command)->name, *used == 2 ? pair : words[0]) == 0)
                return *command;
            nearest_offer(&nearest, (*command)->name);
        }
    }
    if (nearest_is_close(&nearest)) {
        error_usage(err, "there is no command '%s'", words[0]);
        error_remedy(err, "did you mean %s? `help` lists them all", nearest.best);
    } else {
        error_usage(err, "there is no command '%s'", words[0]);
        error_remedy(err, "`help` lists them all");
    }
    return NULL;
}

const struct command *command_of_line(const char *line)
{
    scoped_words word_list words = {0};
    return words_split(line, &words, ERROR_LOGGED) && words.count
               ? command_find(words.items, words.count, &(size_t){0}, ERROR_LOGGED)
               : NULL;
}

size_t command_own_words(const struct command *command, char *const *args, size_t count)
{
    if (count && ((command->flags & TAKES_ID && text_starts(args[0], "0x")) ||
                  (command->flags & TAKES_TIME && isdigit((unsigned char)*args[0]))))
        return 1;
    return command->min_args;
}

struct vocabulary command_vocabulary(const struct command *command)
{
    return (struct vocabulary){.columns = command->columns,
                               .column_count = command->column_count,
                               .keywords = command->keywords,
                               .numbered = command->numbered,
                               .names = command->names};
}

size_t request_find(const struct request *request, size_t from, const char *keywords)
{
    size_t first = request->first_loose;
    return first + query_find_keyword(request->args + first, request->arg_count - first,
                                      MAX(from, first) - first, keywords);
}

bool request_has(const struct request *request, const char *keywords)
{
    return request_find(request, 0, keywords) < request->arg_count;
}

bool request_is_running(const struct request *request, const char *subject, struct error *err)
{
    const struct target *target = request->target;
    const struct snapshot *snapshot = &target->snapshot;
    if (target_can(target, TARGET_SAVED) || (!target_can(target, TARGET_LIVE) && !target_runtime(target)))
        return error_set(err, "%s needs a running process, and this is %s", subject,
                         target->type->description);
    if (*snapshot->ended)
        return error_set(err, "%s needs a running process (pid %d: %s)", subject, snapshot->pid,
                         snapshot->ended);
    if (request->inspection->left)
        return error_set(err, "%s needs the process, and we have detached from it", subject);
    return target_can(target, TARGET_LIVE) ||
           error_set(err, "%s needs the process itself, not only a connection to it", subject) ||
           error_remedy(err, "attach by its pid");
}

static bool check_needs(const struct command *command, const struct request *request, struct error *err)
{
    const struct target *target = request->target;
    unsigned flags = command->flags;
    if (flags & NEEDS_MEMORY && !(target && target_can(target, TARGET_SAVED)))
        flags |= NEEDS_PROCESS;
    if (!target)
        return (flags & ONCE && !(flags & (NEEDS_COUNTS | NEEDS_PROCESS))) ||
               error_set(err, "there is no process to report on");
    scoped_free char *name = xasprintf("`%s`", command->name);
    if (flags & OVER_TIME && target_can(target, TARGET_SAVED))
        return error_set(err, "%s is about changes over time, and %s holds one moment", name,
                         target->type->description);
    if (flags & NEEDS_PROCESS && !request_is_running(request, name, err))
        return false;
    if ((flags & NEEDS_PROCESS && !target_can(target, TARGET_STOPPABLE)) ||
        (flags & NEEDS_COUNTS && !target_can(target, TARGET_SITES)))
        return target_refuse(request->target, err);
    return true;
}

// What the target lacks may be why the command failed.
static bool add_caveats(const struct command *command, const struct target *target, bool ok,
                        struct table *table, struct error *err)
{
    if (!target || command->topic == TOPIC_SESSION)
        return ok;
    const struct notes *caveats = &target->caveats;
    table->incomplete |= caveats->incomplete;
    vec_each (line, &caveats->lines)
        table_note(table, "%s", *line);
    if (ok || !caveats->incomplete || err->kind != ERROR_FAILED)
        return ok;
    return error_wrap(err, "%s; %s", err->cause, caveats->lines.items[0]);
}

static bool run_on(const struct command *command, struct request *request, bool stale, struct table *table,
                   struct error *err)
{
    struct target *target = request->target;
    if (target && !stale)
        target_sample(target);
    table->pid = target ? target->snapshot.pid : 0;
    table->time_ms = target && !target_can(target, TARGET_LIVE) ? target->snapshot.time_ms : clock_wall_ms();
    table_add_columns(table, command->columns, command->column_count);
    log_line("running `%s` on pid %d", command->name, table->pid);
    if (!check_needs(command, request, err))
        return false;
    // A command may drop a target, but never one whose memory is saved.
    const struct target *saved = target && target_can(target, TARGET_SAVED) ? target : NULL;
    if (!add_caveats(command, saved, command->run(request, table, err), table, err))
        return false;
    if (!target ||
        !(command->flags & (NEEDS_COUNTS | USES_COUNTS))) // `mark` ticks, which may drop the target
        return true;
    scoped_free char *oom_kill = oom_kill_describe(&target->snapshot);
    if (oom_kill)
        table_note(table, "%s", oom_kill);
    if (target->snapshot.counted)
        caveats_add(table, &target->snapshot.stats);
    table->incomplete |= target->withdrawn;
    if (target->withdrawn)
        table_note(table, "%s; these are its last figures", error_text(&target->refusal).text);
    if (target->trace && *target->trace->scripts.note)
        table_note(table, "%s", target->trace->scripts.note);
    return true;
}

// It fails only if it fails for every target; other failures become notes.
static bool run_on_all(const struct command *command, struct request *request, bool stale,
                       struct table *table, struct error *err)
{
    const struct inspection *inspection = request->inspection;
    bool any = false;
    for (size_t i = 0; i < inspection->targets.count; i++) {
        scoped_table struct table part = {0};
        struct error failure;
        request->target = inspection->targets.items[i];
        if (run_on(command, request, stale, &part, &failure)) {
            table->time_ms = MAX(table->time_ms, part.time_ms);
            table_merge(table, &part);
            any = true;
        } else if (!*request->target->snapshot.ended && failure.kind != ERROR_USAGE) {
            table_note(table, "pid %d: %s", part.pid, error_text(&failure).text);
        }
        if (!any && i == 0)
            *err = failure;
    }
    return any;
}

static bool parse_words(const struct command *command, const struct request *request, struct query *query,
                        struct table *table, struct error *err)
{
    bool exact = command->max_args || command->flags & CONTROLS;
    if (request->arg_count < command->min_args || (exact && request->arg_count > command->max_args))
        return error_usage(err, "usage: %s%s%s", command->name, command->arguments ? " " : "",
                           command->arguments ?: "");
    for (size_t i = 0; command->sort && i < command->column_count; i++)
        if (strcmp(command->columns[i].key, command->sort) == 0)
            query->order = &command->columns[i];
    struct vocabulary vocabulary = command_vocabulary(command);
    scoped_free char *keywords =
        xasprintf("%s %s", command->keywords ?: "", command->flags & SUMS ? SUM : "");
    vocabulary.keywords = keywords;
    return exact || query_parse(query, request->args + request->first_loose,
                                request->arg_count - request->first_loose, &vocabulary, table, err);
}

static bool find_and_run(struct inspection *inspection, char *const *words, size_t count,
                         struct command_options options, struct table *table, struct error *err)
{
    if (!options.stale && !options.only) // it may drop a target that has ended
        inspection_discover(inspection);
    struct target *first = options.only ?: inspection->targets.count ? inspection->targets.items[0] : NULL;
    size_t used = 0;
    const struct command *command = command_find(words, count, &used, err);
    table->report = command ? command->name : table_copy_text(table, words[0]);
    table->pid = first ? first->snapshot.pid : 0;
    if (!command)
        return false;
    struct query query = {.limit = command->flags & (CONTROLS | LOCAL) ? QUERY_ALL : options.default_limit,
                          .packed = options.packed};
    struct request request = {.inspection = inspection,
                              .target = first,
                              .args = words + used,
                              .arg_count = count - used,
                              .first_loose = command_own_words(command, words + used, count - used),
                              .query = &query,
                              .chosen = options.only,
                              .may_wait = !options.only && !options.stale};
    if (!parse_words(command, &request, &query, table, err))
        return false;
    bool summed = first && command->flags & SUMS && request_has(&request, SUM);
    bool several = !options.only && inspection->targets.count > 1 && !(command->flags & ONCE) && !summed;
    if (summed)
        request.target = sum_targets(inspection, options.stale);
    table->record = command->flags & RECORD && !several;
    table->silent = command->flags & SILENT;
    if (!(several ? run_on_all : run_on)(command, &request, options.stale, table, err))
        return false;
    if (!options.only && command->after_all)
        command->after_all(inspection);
    if (command->flags & OWN_QUERY) {
        table->full |= query.full;
        return true;
    }
    return query_apply(&query, table) || error_cancelled(err);
}

// `sites 5 per file` is `sites per file 5`.
static void bring_name_forward(char **words, size_t count)
{
    for (size_t i = 2; i + 1 < count; i++) {
        size_t used = 0;
        const struct command *command =
            word_in(words[i], "per") && query_find_keyword(words, count, i - 1, "per") == i
                ? command_find((char *[]){words[0], words[i]}, 2, &used, ERROR_LOGGED)
                : NULL;
        if (command && used == 2) {
            char *pair[] = {words[i], words[i + 1]};
            memmove(words + 3, words + 1, (i - 1) * sizeof *words);
            memcpy(words + 1, pair, sizeof pair);
            return;
        }
    }
}

bool command_run(struct inspection *inspection, char *const *words, size_t count,
                 struct command_options options, struct table *table, struct error *err)
{
    uint64_t pause_limit = pause_set_limit_ms(options.any_pause ? PAUSE_UNLIMITED : pause_limit_ms());
    own_memory_begin_work();
    progress_guard(own_memory_is_within_share);
    scoped_free char **ordered = memcpy(xcalloc(count, sizeof *words), words, count * sizeof *words);
    bring_name_forward(ordered, count);
    bool ok = find_and_run(inspection, ordered, count, options, table, err);
    pause_set_limit_ms(pause_limit);
    if (!progress_guard(NULL))
        return ok;
    return error_set(err,
                     "`%s` was given up, since it would have taken more than half of the memory that is left",
                     table->report) ||
           error_remedy(err, "run meminspect from outside the process's cgroup, or raise its limit");
}

bool command_run_line(struct inspection *inspection, const char *line, struct command_options options,
                      struct table *table, struct error *err)
{
    scoped_words word_list words = {0};
    if (words_split(line, &words, err))
        return !words.count || command_run(inspection, words.items, words.count, options, table, err);
    table->report = table_copy_text(table, words.count ? words.items[0] : "");
    table->pid = inspection->targets.count ? inspection->targets.items[0]->snapshot.pid : 0;
    return false;
}
