#include "proc/listing.h"

#include "base/memory.h"
#include "base/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#define COMMAND_BYTES_MAX (128 * KIB) // as ps
#define HEAD_BYTES_MAX 256UL
#define USER_WIDTH 8

// The numbers of /proc/PID/stat, as proc(5) counts them.
enum stat_field {
    STAT_PARENT = 4,
    STAT_TTY = 7,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS = 15,
    STAT_START_TICKS = 22,
    STAT_VSZ_BYTES = 23,
    STAT_FIELDS
};

struct scan {
    struct lister *lister;
    uint64_t ticks_per_s, uptime_ticks;
    time_t now;
    struct tm today;
    int pid_width;
};

// This runs for every process at every scan, so each file gets one read into a buffer that is there already.
static size_t read_into(int dir, const char *name, char *buffer, size_t size)
{
    scoped_close int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, buffer, size - 1);
    buffer[MAX(0, got)] = '\0';
    return (size_t)MAX(0, got);
}

static const char *user_name(struct lister *lister, uid_t uid)
{
    if (!map_get(&lister->users, uid)) {
        const struct passwd *user = getpwuid(uid);
        map_put(&lister->users, uid,
                !user                                ? xasprintf("%u", uid)
                : strlen(user->pw_name) > USER_WIDTH ? xasprintf("%.*s+", USER_WIDTH - 1, user->pw_name)
                                                     : xstrdup(user->pw_name));
    }
    return map_get(&lister->users, uid);
}

static struct short_text terminal_name(dev_t device)
{
    struct short_text name = {"?"};
    unsigned kind = major(device), number = minor(device);
    if (kind >= 136 && kind <= 143)
        snprintf(name.text, sizeof name.text, "pts/%u", (kind - 136) * 256 + number);
    else if (kind == 4)
        snprintf(name.text, sizeof name.text, number < 64 ? "tty%u" : "ttyS%u", number % 64);
    return name;
}

static struct short_text start_time(const struct scan *scan, uint64_t age_ticks)
{
    struct short_text text;
    struct tm start;
    localtime_r(&(time_t){scan->now - (time_t)(age_ticks / scan->ticks_per_s)}, &start);
    if (start.tm_year != scan->today.tm_year)
        strftime(text.text, sizeof text.text, "%Y", &start);
    else
        strftime(text.text, sizeof text.text, start.tm_yday != scan->today.tm_yday ? "%b%d" : "%H:%M",
                 &start);
    return text;
}

static struct short_text cpu_time(uint64_t seconds)
{
    struct short_text text;
    int days = seconds >= 86400 ? snprintf(text.text, sizeof text.text, "%lu-", seconds / 86400) : 0;
    snprintf(text.text + days, sizeof text.text - (size_t)days, "%02lu:%02lu:%02lu", seconds / 3600 % 24,
             seconds / 60 % 60, seconds % 60);
    return text;
}

// Without arguments it is the name in brackets.
static void read_command(char *command, int dir, const char *name, size_t name_length)
{
    size_t size = read_into(dir, "cmdline", command, COMMAND_BYTES_MAX);
    while (size && !command[size - 1])
        size--;
    for (size_t i = 0; i < size; i++)
        command[i] = command[i] && command[i] != '\n' ? command[i] : ' ';
    if (!size)
        snprintf(command, COMMAND_BYTES_MAX, "[%.*s]", (int)name_length, name);
}

static bool describe(const struct scan *scan, struct listed *process)
{
    struct lister *lister = scan->lister;
    char text[1024];
    struct stat status;
    read_into(process->dir, "stat", text, sizeof text);
    char *name = strchr(text, '('), *next = strrchr(text, ')');
    if (!name || !next || next < name || strlen(next) < 3 || fstat(process->dir, &status) != 0)
        return false;
    size_t name_length = (size_t)(next - ++name);
    uint64_t fields[STAT_FIELDS];
    next += 3;
    for (size_t i = STAT_PARENT; i < STAT_FIELDS; i++)
        fields[i] = strtoull(next, &next, 10);
    if (!fields[STAT_VSZ_BYTES])
        return false;
    read_command(lister->command, process->dir, name, name_length);
    uint64_t used_ticks = fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS];
    uint64_t age_ticks = scan->uptime_ticks - MIN(scan->uptime_ticks, fields[STAT_START_TICKS]);
    snprintf(lister->line, HEAD_BYTES_MAX + COMMAND_BYTES_MAX, "%-*s %*d %*lu %2lu %-5s %-8s %8s %s",
             USER_WIDTH, user_name(lister, status.st_uid), scan->pid_width, process->pid, scan->pid_width,
             fields[STAT_PARENT], age_ticks ? MIN(99, used_ticks * 100 / age_ticks) : 0,
             start_time(scan, age_ticks).text, terminal_name(fields[STAT_TTY]).text,
             cpu_time(used_ticks / scan->ticks_per_s).text, lister->command);
    process->start_ticks = fields[STAT_START_TICKS];
    process->line = lister->line;
    process->command = lister->command;
    return true;
}

static struct scan begin_scan(struct lister *lister, int proc)
{
    struct scan scan = {.lister = lister, .ticks_per_s = (uint64_t)sysconf(_SC_CLK_TCK), .now = time(NULL)};
    char text[64];
    localtime_r(&scan.now, &scan.today);
    read_into(proc, "uptime", text, sizeof text);
    scan.uptime_ticks = (uint64_t)(strtod(text, NULL) * (double)scan.ticks_per_s);
    read_into(proc, "sys/kernel/pid_max", text, sizeof text);
    scan.pid_width = MAX(5, (int)strspn(text, "0123456789"));
    lister->command = lister->command ?: xmalloc(COMMAND_BYTES_MAX);
    lister->line = lister->line ?: xmalloc(HEAD_BYTES_MAX + COMMAND_BYTES_MAX);
    return scan;
}

bool lister_scan(struct lister *lister, void (*visit)(void *context, const struct listed *process),
                 void *context, struct error *err)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return error_errno(err, "cannot list /proc");
    struct scan scan = begin_scan(lister, dirfd(proc));
    uint64_t pid = 0, self = (uint64_t)getpid();
    for (const struct dirent *entry; (entry = readdir(proc));) {
        if (!parse_number(entry->d_name, INT_MAX, &pid) || pid == self)
            continue;
        // Through the directory, every file is of one process even if the pid is reused meanwhile.
        scoped_close int dir = openat(dirfd(proc), entry->d_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct listed process = {.pid = (pid_t)pid, .dir = dir};
        if (dir >= 0 && describe(&scan, &process))
            visit(context, &process);
    }
    closedir(proc);
    return true;
}

void lister_deinit(struct lister *lister)
{
    map_each (entry, &lister->users)
        free(entry->value);
    map_deinit(&lister->users);
    free(TAKE(lister->command));
    free(TAKE(lister->line));
}

bool listed_sizes(const struct listed *process, int64_t *rss_bytes, int64_t *vsz_bytes)
{
    char text[160], *next = text;
    read_into(process->dir, "statm", text, sizeof text);
    *vsz_bytes = strtoll(next, &next, 10) * (int64_t)PAGE_BYTES;
    *rss_bytes = strtoll(next, &next, 10) * (int64_t)PAGE_BYTES;
    return *vsz_bytes > 0;
}
