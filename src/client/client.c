// The client library. It runs inside the program that is being measured, so it does as little as it can: it
// never forks, which would share every page anew, and leaves the work to a meminspect beside it.
#include "client/fork-sharing-checker/Checker.h"
#include "client/protocol.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_STACK_BYTES (256UL * 1024)

// A running `meminspect checker`.
struct connection {
    int fd;
    ino_t inode; // a daemon may close our descriptor, and get its number for something else
    pid_t owner; // a child inherits the connection, but it is not the child's
    pid_t server;
};

static struct connection tracker = {.fd = -1};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void complain(const char *what, const char *why)
{
    dprintf(STDERR_FILENO, "fork-sharing-checker: %s: %s\n", what, why);
}

static const char *find_program(char *path, size_t size)
{
    const char *named = secure_getenv("MEMINSPECT");
    if (named && *named)
        return named;
    Dl_info library;
    const char *slash = dladdr(&tracker, &library) ? strrchr(library.dli_fname, '/') : NULL;
    static const char *const places[] = {"meminspect", "../bin/meminspect"}; // as built, and as installed
    for (size_t i = 0; slash && i < sizeof places / sizeof *places; i++) {
        snprintf(path, size, "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname, places[i]);
        if (access(path, X_OK) == 0)
            return path;
    }
    return "meminspect";
}

struct launch {
    char *argv[4];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t server;
    int failure;
};

static int spawn_server(void *context)
{
    struct launch *launch = context;
    launch->failure = posix_spawnp(&launch->server, launch->argv[0], &launch->actions, &launch->attributes,
                                   launch->argv, environ);
    return 0;
}

// Spawns through an intermediate process that ends at once and without a signal: the program gets no child to
// reap, and no SIGCHLD.
static int launch_detached(struct launch *launch)
{
    char *stack = mmap(NULL, LAUNCH_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t between = clone(spawn_server, stack + LAUNCH_STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    if (between < 0)
        launch->failure = errno;
    else
        waitpid(between, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(stack, LAUNCH_STACK_BYTES);
    return launch->failure;
}

static bool start_server(int socket, pid_t *server)
{
    char path[PATH_MAX], pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    struct launch launch = {.argv = {(char *)find_program(path, sizeof path), "checker", pid}};
    posix_spawn_file_actions_init(&launch.actions);
    posix_spawn_file_actions_adddup2(&launch.actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&launch.actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &none);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure = launch_detached(&launch);
    posix_spawn_file_actions_destroy(&launch.actions);
    posix_spawnattr_destroy(&launch.attributes);
    if (failure)
        dprintf(STDERR_FILENO, "fork-sharing-checker: cannot run %s: %s; put its path in $MEMINSPECT\n",
                launch.argv[0], strerror(failure));
    *server = launch.server;
    return !failure;
}

static bool connection_is_open(const struct connection *connection)
{
    struct stat info;
    return fstat(connection->fd, &info) == 0 && S_ISSOCK(info.st_mode) && info.st_ino == connection->inode;
}

static bool connection_is_owned(const struct connection *connection)
{
    return connection->owner == getpid() && connection_is_open(connection);
}

static void connection_close(struct connection *connection)
{
    if (connection_is_open(connection))
        close(connection->fd);
    *connection = (struct connection){.fd = -1};
}

// Never as 0, 1 or 2: a program that has closed one may still write to it, or count on getting it again.
static bool make_sockets(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    int first = ends[0];
    ends[0] = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    if (ends[0] < 0)
        close(ends[1]);
    return ends[0] >= 0;
}

static bool connection_open(struct connection *connection)
{
    int ends[2];
    struct stat info;
    if (!make_sockets(ends) || fstat(ends[0], &info) != 0) {
        complain("cannot make a socket", strerror(errno));
        return false;
    }
    *connection = (struct connection){.fd = ends[0], .inode = info.st_ino, .owner = getpid()};
    bool started = start_server(ends[1], &connection->server);
    close(ends[1]);
    if (!started)
        connection_close(connection);
    return started;
}

static void exchange(const struct connection *connection, const char *request)
{
    ssize_t result = 0;
    char answer = 0;
    do
        result = send(connection->fd, request, strlen(request), MSG_NOSIGNAL);
    while (result < 0 && errno == EINTR);
    while (result > 0 && (result = recv(connection->fd, &answer, 1, 0)) < 0 && errno == EINTR)
        result = 1;
    if (result <= 0)
        complain("no answer", "meminspect has ended");
}

// The program may change its directory before the report is written.
static bool make_request(char *request, size_t size, char kind, const char *name, const char *extra, bool pid)
{
    char directory[PATH_MAX] = "", suffix[16] = "";
    if (pid)
        snprintf(suffix, sizeof suffix, "-%d", getpid());
    if (!name || !*name)
        errno = EINVAL;
    else if (*name == '/' || getcwd(directory, sizeof directory))
        errno = (size_t)snprintf(request, size, "%c%s%s%s%s%s%s", kind, directory, *directory ? "/" : "",
                                 name, extra ? extra : "", suffix, kind == CHECKER_DUMP ? "" : ".txt") < size
                    ? 0
                    : ENAMETOOLONG;
    if (errno)
        complain("cannot name the output", strerror(errno));
    return !errno;
}

static void dump(const char *request)
{
    struct connection connection = {.fd = -1};
    if (connection_open(&connection))
        exchange(&connection, request);
    connection_close(&connection);
}

static void track(const char *request)
{
    if (!connection_is_owned(&tracker)) {
        connection_close(&tracker);
        if (!connection_open(&tracker))
            return;
        prctl(PR_SET_PTRACER, tracker.server); // or Yama would keep it from reading our libraries' headers
    }
    exchange(&tracker, request);
}

static void report(const char *request)
{
    if (connection_is_owned(&tracker))
        exchange(&tracker, request);
    else
        complain("forkSharingCOWDump", "this process has not called forkSharingCOWTracker");
}

static void call(void (*action)(const char *), char kind, const char *name, const char *extra, bool pid)
{
    int errno_before = errno, cancel_before = 0;
    char request[PATH_MAX];
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_before);
    pthread_mutex_lock(&lock);
    if (make_request(request, sizeof request, kind, name, extra, pid))
        action(request);
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_before, NULL);
    errno = errno_before;
}

void forkSharingChecker(const char *name, const char *extra, bool pid)
{
    call(dump, CHECKER_DUMP, name, extra, pid);
}

void forkSharingCOWTracker(const char *name, const char *extra, bool pid)
{
    call(track, CHECKER_TRACK, name, extra, pid);
}

void forkSharingCOWDump(const char *name, const char *extra, bool pid)
{
    call(report, CHECKER_REPORT, name, extra, pid);
}

// Another thread may have held the lock at the fork.
static void renew_lock(void)
{
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void begin(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

// So that the report is there once the program has exited. After _exit or a crash it comes a moment later.
__attribute__((destructor)) static void end(void)
{
    pthread_mutex_lock(&lock);
    if (connection_is_owned(&tracker))
        exchange(&tracker, (const char[]){CHECKER_EXIT, '\0'});
    connection_close(&tracker);
    pthread_mutex_unlock(&lock);
}
