#include "http/server.h"

#include "base/clock.h"
#include "http/request.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define ACCEPTS_AT_ONCE 8
#define LONG_COMMAND_MS 1000

struct client {
    struct MHD_Connection *connection;
    int fd;
    bool tcp;
    uint64_t served_ns; // when it connected, or was last answered
};

struct server {
    struct inspection *inspection;
    const char *token;
    struct MHD_Daemon *daemon;
    int events, timer;
    bool running; // a command that polls must not come back into the library
    VEC(struct client) clients;
};

static struct client *find_client(const struct server *server, const struct MHD_Connection *connection)
{
    vec_each (client, &server->clients)
        if (client->connection == connection)
            return client;
    return NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **unused,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)unused;
    struct server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        int domain = AF_INET;
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        vec_push(&server->clients, (struct client){.connection = connection,
                                                   .fd = fd,
                                                   .tcp = domain != AF_UNIX,
                                                   .served_ns = clock_now_ns()});
        return;
    }
    struct client *client = find_client(server, connection);
    if (client)
        *client = server->clients.items[--server->clients.count];
}

// Clearing a timeout and setting it again restarts it.
static void restart_idle_limit(const struct client *client)
{
    MHD_set_connection_option(client->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(client->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)IDLE_SECONDS);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    (void)version;
    struct server *server = context;
    struct client *client = find_client(server, connection);
    if (!client)
        return MHD_NO; // make_room() has dropped it
    if (!*state) {
        *state = incoming_create(server->inspection, connection, path, method);
        return incoming_admit(*state, client->tcp ? server->token : NULL);
    }
    if (*upload_size)
        return incoming_take_body(*state, upload, upload_size);
    uint64_t began_ns = client->served_ns = clock_now_ns();
    enum MHD_Result result = incoming_answer(*state);
    if (clock_now_ns() - began_ns > LONG_COMMAND_MS * NS_PER_MS) // no client was served meanwhile
        vec_each (waiting, &server->clients)
            restart_idle_limit(waiting);
    return result;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)context;
    (void)connection;
    (void)code;
    incoming_destroy(TAKE(*state));
}

void server_run(void *context)
{
    struct server *server = context;
    if (server->running)
        return;
    server->running = true;
    // The library drops idle clients before it reads, and we may have been busy with other work.
    vec_each (client, &server->clients)
        if (recv(client->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
            restart_idle_limit(client);
    MHD_run(server->daemon);
    server->running = false;
    // Setting the timer also clears its readiness. All zeros would switch it off, so add a nanosecond.
    MHD_UNSIGNED_LONG_LONG ms = 0;
    struct itimerspec next = {0};
    if (MHD_get_timeout(server->daemon, &ms) == MHD_YES)
        next.it_value =
            (struct timespec){.tv_sec = (time_t)(ms / 1000), .tv_nsec = ms % 1000 * NS_PER_MS + 1};
    timerfd_settime(server->timer, 0, &next, NULL);
}

struct server *server_create(struct inspection *inspection, const char *token, struct error *err)
{
    struct server *server = xcalloc(1, sizeof *server);
    *server = (struct server){.inspection = inspection,
                              .token = token,
                              .events = -1,
                              .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, 2 * CONNECTIONS_MAX, NULL}, // those that are closing count for it too
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADER_BYTES_MAX, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    if (server->timer >= 0)
        server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request,
                                          server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon) {
        error_errno(err, "cannot start the HTTP server");
        server_destroy(server);
        return NULL;
    }
    server->events = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    inspection_watch(inspection,
                     (struct watch){.fd = server->events, .ready = server_run, .context = server});
    inspection_watch(inspection, (struct watch){.fd = server->timer, .ready = server_run, .context = server});
    return server;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    inspection_unwatch(server->inspection, server->events);
    inspection_unwatch(server->inspection, server->timer);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    cleanup_close(&server->timer);
    vec_deinit(&server->clients);
    free(server);
}

// Refusing the newcomer instead would let clients that dribble bytes keep everyone else out.
static void make_room(struct server *server)
{
    if (server->clients.count < CONNECTIONS_MAX)
        return;
    struct client *oldest = server->clients.items;
    vec_each (client, &server->clients)
        if (client->served_ns < oldest->served_ns)
            oldest = client;
    shutdown(oldest->fd, SHUT_RDWR);
    *oldest = server->clients.items[--server->clients.count];
}

bool server_accept(struct server *server, const struct listener *listener)
{
    bool starved = false;
    for (int i = 0; i < ACCEPTS_AT_ONCE && !server->running; i++) {
        struct sockaddr_storage peer;
        socklen_t size = sizeof peer;
        int fd = accept4(listener->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            starved = errno == EMFILE || errno == ENFILE;
            break;
        }
        make_room(server);
        MHD_add_connection(server->daemon, fd, (struct sockaddr *)&peer, size); // on failure it closes `fd`
    }
    return !starved;
}
