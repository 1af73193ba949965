#include "jvm/hotspot/listener.h"

#include "base/units.h"
#include "jvm/hotspot/attach.h"
#include "jvm/hotspot/perfdata.h"
#include "jvm/wire/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONNECT_MS 5000
#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define STATE_LISTEN 0x0a

bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err)
{
    const char *colon = strrchr(text, ':'), *host = text;
    size_t length = colon ? (size_t)(colon - text) : 0;
    uint64_t port = 0;
    if (!parse_number(colon ? colon + 1 : text, UINT16_MAX, &port) || !port ||
        length >= sizeof endpoint->host)
        return error_usage(err, "'%s' is no address", text) ||
               error_remedy(err, "give PORT or HOST:PORT, as in localhost:5005");
    if (length > 2 && *host == '[' && host[length - 1] == ']')
        host++, length -= 2;
    if (!length || (length == 1 && *host == '*'))
        length = strlen(host = "localhost");
    snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)length, host);
    snprintf(endpoint->port, sizeof endpoint->port, "%u", (uint16_t)port);
    return true;
}

// Takes over `fd`.
static int connect_socket(int fd, const struct sockaddr *address, socklen_t size, const char *name,
                          struct error *err)
{
    struct timeout timeout = timeout_start(name, CONNECT_MS);
    int failure = fd < 0 || connect(fd, address, size) != 0 ? errno : 0;
    if (failure == EINPROGRESS && timeout_wait(&timeout, fd, POLLOUT, err))
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (!failure)
        return fd;
    if (failure != EINPROGRESS) {
        error_set(err, "cannot connect to %s: %s", name, strerror(failure));
        error_remedy(err, "check the port of -agentlib:jdwp, and that no debugger holds it");
    }
    cleanup_close(&fd);
    return -1;
}

int endpoint_connect(const struct endpoint *endpoint, struct error *err)
{
    struct addrinfo *found = NULL;
    int failure =
        getaddrinfo(endpoint->host, endpoint->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        error_set(err, "cannot look up %s: %s", endpoint->host, gai_strerror(failure));
        return -1;
    }
    scoped_free char *name = xasprintf("%s:%s", endpoint->host, endpoint->port);
    int fd = -1;
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next)
        fd = connect_socket(socket(at->ai_family, SOCKET_KIND, 0), at->ai_addr, at->ai_addrlen, name, err);
    freeaddrinfo(found);
    return fd;
}

bool listener_exists(const struct hotspot *vm)
{
    return modules_named(vm->modules, "libjdwp.so") != NULL;
}

unsigned listener_port_after(const char *text, const char *key)
{
    const char *value = text ? strstr(text, key) : NULL;
    if (!value)
        return 0;
    value += strlen(key);
    const char *colon = memrchr(value, ':', strcspn(value, ", \n"));
    return (unsigned)strtoul(colon ? colon + 1 : value, NULL, 10);
}

static unsigned find_port(const struct hotspot *vm)
{
    struct attach_request request = {.command = "agentProperties", .limit_ms = ANSWER_MS};
    scoped_free char *properties = attach_ask(vm, &request, ERROR_LOGGED);
    if (properties)
        return listener_port_after(properties, "sun.jdwp.listenerAddress=");
    scoped_perfdata struct perfdata data;
    perfdata_read(&data, vm);
    scoped_free char *flags = perfdata_text(&data, "java.rt.vmArgs") ?: process_command(vm->modules->process);
    return listener_port_after(strstr(flags, "jdwp"), "address=");
}

static bool holds_socket(const struct process *process, uint64_t inode)
{
    scoped_free char *link = xasprintf("socket:[%lu]", inode);
    scoped_vec fd_list found = {0};
    process_find_descriptors(process, link, &found);
    return found.count;
}

// The address on which the process itself listens at `port`. The kernel prints it as 32-bit words.
static bool find_address(const struct process *process, const char *table, unsigned port, void *address)
{
    scoped_free char *text = process_read_file(process, table);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char hex[33];
        unsigned local_port = 0, state = 0;
        uint64_t inode = 0;
        if (sscanf(line, " %*u: %32[0-9A-F]:%x %*s %x %*s %*s %*s %*s %*s %lu", hex, &local_port, &state,
                   &inode) != 4 ||
            local_port != port || state != STATE_LISTEN || !holds_socket(process, inode))
            continue;
        for (size_t i = 0; i < strlen(hex) / 8; i++)
            sscanf(hex + 8 * i, "%8x", (uint32_t *)address + i);
        return true;
    }
    return false;
}

// A socket stays in the namespace in which it was made.
static int socket_in_their_namespace(const struct process *process, int family)
{
    scoped_close int theirs = process_open_file(process, "ns/net", O_RDONLY);
    scoped_close int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    struct stat a, b;
    if (fstat(theirs, &a) != 0 || fstat(own, &b) != 0)
        return -1;
    if (a.st_ino == b.st_ino)
        return socket(family, SOCKET_KIND, 0);
    if (setns(theirs, CLONE_NEWNET) != 0)
        return -1;
    int fd = socket(family, SOCKET_KIND, 0);
    setns(own, CLONE_NEWNET);
    return fd;
}

int listener_connect(const struct hotspot *vm, unsigned *port, struct error *err)
{
    const struct process *process = vm->modules->process;
    if (!listener_exists(vm)) {
        error_set(err, "pid %d has no JDWP listener, and one cannot be added now", process->pid);
        error_remedy(err, "leave out --jdwp");
        return -1;
    }
    *port = find_port(vm);
    scoped_free char *name = xasprintf("port %u of pid %d", *port, process->pid);
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(*port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(*port)};
    struct in6_addr found = {0};
    if (find_address(process, "net/tcp", *port, &found)) {
        memcpy(&four.sin_addr, &found, sizeof four.sin_addr);
        return connect_socket(socket_in_their_namespace(process, AF_INET), (struct sockaddr *)&four,
                              sizeof four, name, err);
    }
    if (find_address(process, "net/tcp6", *port, &six.sin6_addr))
        return connect_socket(socket_in_their_namespace(process, AF_INET6), (struct sockaddr *)&six,
                              sizeof six, name, err);
    error_set(err, "pid %d shows no open JDWP port", process->pid);
    error_remedy(err, "disconnect its debugger, or give the port with --jdwp");
    return -1;
}
