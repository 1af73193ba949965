#include "proc/named.h"

#include "base/map.h"
#include "base/text.h"

#include <string.h>
#include <unistd.h>

#define LISTED_MAX 6
#define LISTED_COMMAND_BYTES 60
#define ANCESTORS_MAX 256

// `word` ends at a space or a colon.
static bool names_file(const char *word, const char *name)
{
    scoped_free char *path = xasprintf("%.*s", (int)strcspn(word, " :"), word);
    return strcmp(text_basename(path), name) == 0;
}

static bool runs_scripts(const char *command)
{
    static const char *const interpreters[] = {"python", "ruby", "perl", "mono", "java", "node"};
    scoped_free char *program = xasprintf("%.*s", (int)strcspn(command, " "), command);
    for (size_t i = 0; i < COUNT_OF(interpreters); i++)
        if (text_starts(text_basename(program), interpreters[i]))
            return true;
    return false;
}

// The first argument that is no option; "" if there is none.
static const char *script_of(const char *command)
{
    do
        command += strcspn(command, " "), command += strspn(command, " ");
    while (*command == '-');
    return command;
}

static bool has_name(pid_t pid, const char *name)
{
    SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
    struct process_stat stat;
    if (pid == getpid() || !process_open(&process, pid, ERROR_LOGGED) || !process_stat(&process, &stat))
        return false;
    scoped_free char *command = process_command(&process);
    return strcmp(stat.name, name) == 0 || names_file(command, name) ||
           (runs_scripts(command) && names_file(script_of(command), name));
}

static bool has_ancestor_among(pid_t pid, const struct map *pids)
{
    struct process_stat stat;
    for (int steps = 0; steps < ANCESTORS_MAX && pid_stat(pid, &stat) && (pid = stat.parent) > 0; steps++)
        if (map_get(pids, (uint64_t)pid))
            return true;
    return false;
}

static bool refuse_several(const char *name, const pid_list *eldest, struct error *err)
{
    scoped_free char *list = NULL;
    for (size_t i = 0; i < MIN(eldest->count, LISTED_MAX); i++) {
        SCOPED(process_close) struct process process = {.dir = -1, .pidfd = -1};
        scoped_free char *command =
            process_open(&process, eldest->items[i], ERROR_LOGGED) ? process_command(&process) : NULL;
        text_append(&list, "%s%d (%.*s)", i ? ", " : "", eldest->items[i], LISTED_COMMAND_BYTES,
                    command ?: name);
    }
    return error_set(err, "%zu unrelated processes are named '%.40s': %s%s", eldest->count, name, list,
                     eldest->count > LISTED_MAX ? ", ..." : "") ||
           error_remedy(err, "give the pid of one");
}

bool process_find_named(const char *name, pid_t *pid, struct error *err)
{
    scoped_vec pid_list all = {0}, eldest = {0};
    SCOPED(map_deinit) struct map named = {0};
    pids_list_all(&all);
    vec_each (each, &all)
        if (*name && has_name(*each, name))
            map_put(&named, (uint64_t)*each, &named);
    vec_each (each, &all)
        if (map_get(&named, (uint64_t)*each) && !has_ancestor_among(*each, &named))
            vec_push(&eldest, *each);
    if (!eldest.count)
        return error_usage(err, "'%s' is not a pid, nor the name of a process", name) ||
               error_remedy(err, "`meminspect` alone lists the processes");
    *pid = eldest.items[0];
    return eldest.count == 1 || refuse_several(name, &eldest, err);
}
