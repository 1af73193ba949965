// Preloaded into an inspector, so that a test can hold or kill it between its system calls on a target.
// STEPS_FD is a packet socket. From the test's first packet until the test closes its end, each such call is
// announced as "NAME PID ADDRESS SIZE", and made only once the test has replied. See tests/e2e/steps.py.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int test = -1;
static bool stepping, announces_all_reads; // STEPS_ALL_READS is set
static __thread bool is_tracer; // else only its reads are announced: the others are many, and harmless
static long (*real_ptrace)(enum __ptrace_request, ...);

// Under scripts/guest this is built for a newer glibc than the inspector has, whose atoi() and sscanf() it
// lacks.
static int number_at(const char *text)
{
    return (int)strtod(text, NULL);
}

__attribute__((constructor)) static void start(void)
{
    real_ptrace = dlsym(RTLD_NEXT, "ptrace");
    test = number_at(getenv("STEPS_FD") ?: "-1");
    announces_all_reads = getenv("STEPS_ALL_READS");
    fcntl(test, F_SETFD, FD_CLOEXEC);
    unsetenv("LD_PRELOAD");
}

static void announce(const char *name, pid_t pid, unsigned long address, size_t size)
{
    int number = errno;
    char packet[100];
    int length = snprintf(packet, sizeof packet, "%s %d %lu %zu", name, pid, address, size);
    pthread_mutex_lock(&lock);
    stepping = stepping || recv(test, &(char){0}, 1, MSG_DONTWAIT) == 1;
    if (stepping && send(test, packet, (size_t)length, MSG_NOSIGNAL) == length)
        while (recv(test, packet, 1, 0) < 0 && errno == EINTR)
            continue;
    pthread_mutex_unlock(&lock);
    errno = number;
}

// Does nothing unless `fd` is a /proc/PID/mem.
static void announce_access(const char *name, int fd, off_t address, size_t size)
{
    char link[40], path[100] = {0};
    int number = errno;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && fnmatch("/proc/[0-9]*/mem*", path, FNM_PATHNAME) == 0)
        announce(name, number_at(path + sizeof "/proc"), (unsigned long)address, size);
    errno = number;
}

// NULL for a request that changes nothing. One that is not listed counts as a change.
static const char *name_of(enum __ptrace_request request)
{
    switch ((int)request) {
    case PTRACE_PEEKDATA:
    case PTRACE_PEEKTEXT:
#ifdef __x86_64__
    case PTRACE_GETREGS:
#endif
    case PTRACE_GETREGSET:
    case PTRACE_GETSIGMASK:
    case PTRACE_GETSIGINFO:
    case PTRACE_SETSIGINFO: // only to read an argument
    case 0x420e:            // PTRACE_GET_SYSCALL_INFO
    case PTRACE_SECCOMP_GET_FILTER:
    case 0x420f: // PTRACE_GET_RSEQ_CONFIGURATION, which older headers lack
        return NULL;
    case PTRACE_SEIZE:
        return "seize";
    case PTRACE_INTERRUPT:
        return "interrupt";
    case PTRACE_SYSCALL:
        return "syscall";
    case PTRACE_DETACH:
        return "detach";
    default:
        return "ptrace";
    }
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list args;
    va_start(args, request);
    pid_t tid = va_arg(args, pid_t);
    void *address = va_arg(args, void *), *data = va_arg(args, void *);
    va_end(args);
    is_tracer = true;
    if (name_of(request))
        announce(name_of(request), tid, 0, 0);
    return real_ptrace(request, tid, address, data);
}

ssize_t pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
    announce_access("write", fd, offset, size);
    return syscall(SYS_pwrite64, fd, buffer, size, offset);
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    if (is_tracer || announces_all_reads)
        announce_access("read", fd, offset, size);
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

int kill(pid_t pid, int signal)
{
    if (signal)
        announce("kill", pid, 0, 0);
    return (int)syscall(SYS_kill, pid, signal);
}
