#include "http/listener.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define LONGEST_NAME "4194304.sock"

static bool unix_address(const char *path, struct sockaddr_un *address, struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return error_usage(err, "a socket's path can have %zu bytes, and %s has more",
                           sizeof address->sun_path - 1, path) ||
               error_remedy(err, "choose a shorter one");
    strcpy(address->sun_path, path);
    return true;
}

static void remove_if_stale(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    scoped_close int probe = socket(AF_UNIX, STREAM, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static struct listener *listener_create(struct listener model)
{
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = model;
    return listener;
}

struct listener *listener_create_unix(const char *path, struct error *err)
{
    struct sockaddr_un address;
    if (!unix_address(path, &address, err))
        return NULL;
    remove_if_stale(&address);
    struct stat file;
    int fd = socket(AF_UNIX, STREAM, 0);
    // bind() gives the file the socket's mode, so it is never open to others, not even for a moment.
    if (fd >= 0 && fchmod(fd, 0600) == 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, SOMAXCONN) == 0 && lstat(path, &file) == 0)
        return listener_create((struct listener){.fd = fd, .name = xstrdup(path), .inode = file.st_ino});
    if (errno == EADDRINUSE) {
        error_set(err, "cannot listen on %s: another server or file is there", path);
        error_remedy(err, "choose another place");
    } else
        error_errno(err, "cannot listen on %s", path);
    cleanup_close(&fd);
    return NULL;
}

static char *bound_name(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

struct listener *listener_create_tcp(const char *host, unsigned port, struct error *err)
{
    scoped_free char *service = xasprintf("%u", port);
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        error_set(err, "cannot listen on %s: %s", host, gai_strerror(failure));
        return NULL;
    }
    struct listener *listener = NULL;
    for (const struct addrinfo *each = found; each && !listener; each = each->ai_next) {
        int fd = socket(each->ai_family, STREAM, 0);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(fd, each->ai_addr, each->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
            listener = listener_create((struct listener){.fd = fd, .name = bound_name(fd), .tcp = true});
        } else {
            error_errno(err, "cannot listen on port %u of %s", port, host);
            cleanup_close(&fd);
        }
    }
    freeaddrinfo(found);
    return listener;
}

void listener_destroy(struct listener *listener)
{
    struct stat file;
    if (!listener->tcp && lstat(listener->name, &file) == 0 && file.st_ino == listener->inode)
        unlink(listener->name);
    close(listener->fd);
    free(listener->name);
    free(listener);
}

static void sweep_entry(const char *directory, const char *name)
{
    int digits = (int)strspn(name, "0123456789");
    if (!digits || strcmp(name + digits, ".sock") != 0)
        return;
    scoped_free char *process = xasprintf("/proc/%.*s", digits, name);
    scoped_free char *path = xasprintf("%s/%s", directory, name);
    struct sockaddr_un address;
    if (access(process, F_OK) != 0 && unix_address(path, &address, ERROR_LOGGED))
        remove_if_stale(&address);
}

bool listener_prepare_directory(const char *directory, struct error *err)
{
    scoped_free char *longest = xasprintf("%s/" LONGEST_NAME, directory);
    if (!unix_address(longest, &(struct sockaddr_un){0}, err))
        return false;
    bool exists = mkdir(directory, 0700) == 0 || errno == EEXIST;
    DIR *entries = exists && access(directory, W_OK) == 0 ? opendir(directory) : NULL;
    if (!entries)
        return error_errno(err, "cannot make sockets in %s", directory);
    for (const struct dirent *entry; (entry = readdir(entries));)
        sweep_entry(directory, entry->d_name);
    closedir(entries);
    return true;
}
