// `--listen`: the options, and the extension that keeps a socket open for each place and process.
#include "http/http.h"

#include "base/clock.h"
#include "base/progress.h"
#include "cli/options.h"
#include "http/access.h"
#include "http/address.h"
#include "http/server.h"
#include "report/command.h"

#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define FORK_POLL_MS 100

// One address that we listen on.
struct endpoint {
    struct listener *listener; // NULL while its path cannot be bound
    char *path;                // of a process's socket
    pid_t pid;                 // that process; else 0
    bool paused;               // not watched until the next tick, for want of descriptors
};

static struct {
    VEC(struct address) addresses;
    char *token;
    bool token_given;
    struct inspection *inspection;
    struct server *server; // NULL unless we serve
    VEC(struct endpoint *) endpoints;
    int fork_timer; // a timer, while forked children get sockets; else -1
} http = {.fork_timer = -1};

static void add_address(struct address address)
{
    vec_each (known, &http.addresses) {
        if (known->kind == address.kind && known->port == address.port &&
            !strcmp(known->name, address.name)) {
            free(address.name);
            return;
        }
    }
    vec_push(&http.addresses, address);
}

void http_listen_in(const char *directory)
{
    add_address((struct address){.kind = ADDRESS_DIRECTORY, .name = xstrdup(directory)});
}

OPTION(listen_option, .name = "--listen", .argument = "DIR|HOST:PORT", .topic = OPTIONS_SERVING,
       .help = "serve HTTP on DIR/PID.sock, on FILE.sock, or with a token on TCP")
{
    struct address address;
    if (!address_parse(value, &address, err))
        return false;
    add_address(address);
    return options->serves = options->until_exit = true;
}

OPTION(token_option, .name = "--token-file", .argument = "FILE", .topic = OPTIONS_SERVING,
       .help = "the token that TCP clients must show (a random one, which is printed)")
{
    free(http.token);
    http.token = token_read(value, err);
    return http.token_given = http.token != NULL;
}

static void on_connection_waiting(void *context)
{
    struct endpoint *endpoint = context;
    endpoint->paused = !server_accept(http.server, endpoint->listener);
    if (endpoint->paused)
        inspection_unwatch(http.inspection, endpoint->listener->fd);
    server_run(http.server);
}

static void watch_endpoint(struct endpoint *endpoint)
{
    endpoint->paused = false;
    inspection_watch(
        http.inspection,
        (struct watch){.fd = endpoint->listener->fd, .ready = on_connection_waiting, .context = endpoint});
}

static struct endpoint *add_endpoint(struct endpoint model)
{
    struct endpoint *endpoint = *vec_push(&http.endpoints, xmalloc(sizeof *endpoint));
    *endpoint = model;
    return endpoint;
}

static void close_endpoint(size_t index)
{
    struct endpoint *endpoint = http.endpoints.items[index];
    http.endpoints.items[index] = http.endpoints.items[--http.endpoints.count];
    if (endpoint->listener) {
        inspection_unwatch(http.inspection, endpoint->listener->fd);
        listener_destroy(endpoint->listener);
    }
    free(endpoint->path);
    free(endpoint);
}

static bool open_process_endpoint(struct endpoint *endpoint, struct error *err)
{
    endpoint->listener = listener_create_unix(endpoint->path, err);
    if (endpoint->listener)
        watch_endpoint(endpoint);
    return endpoint->listener != NULL;
}

// A token from a file is not shown: it would end up in logs.
static char *describe(const struct listener *listener)
{
    if (!listener->tcp)
        return xstrdup(listener->name);
    return xasprintf("http://%s/%s%s", listener->name,
                     http.token_given ? "" : "?token=", http.token_given ? "" : http.token);
}

static void on_fork_timer(void *context)
{
    uint64_t expiries = 0;
    if (read(http.fork_timer, &expiries, sizeof expiries) > 0)
        inspection_discover(context);
}

// A child tells nobody of its fork, and its socket should not wait for a long --interval. If the timer cannot
// be created, the socket appears at the next tick.
static void start_fork_timer(struct inspection *inspection)
{
    if (!inspection->options.trace.follow_forks || http.fork_timer >= 0 ||
        (http.fork_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return;
    struct timespec period = {.tv_nsec = FORK_POLL_MS * NS_PER_MS};
    timerfd_settime(http.fork_timer, 0, &(struct itimerspec){.it_interval = period, .it_value = period},
                    NULL);
    inspection_watch(inspection,
                     (struct watch){.fd = http.fork_timer, .ready = on_fork_timer, .context = inspection});
}

static bool open_address(const struct address *address, struct error *err)
{
    if (address->kind == ADDRESS_DIRECTORY) {
        start_fork_timer(http.inspection);
        return listener_prepare_directory(address->name, err);
    }
    struct listener *listener = address->kind == ADDRESS_TCP
                                    ? listener_create_tcp(address->name, address->port, err)
                                    : listener_create_unix(address->name, err);
    if (!listener)
        return false;
    watch_endpoint(add_endpoint((struct endpoint){.listener = listener}));
    scoped_free char *where = describe(listener);
    if (listener->tcp)
        progress_notice("listening on %s", where);
    return true;
}

static void stop(struct inspection *inspection)
{
    inspection_unwatch(inspection, http.fork_timer);
    cleanup_close(&http.fork_timer);
    http.fork_timer = -1;
    while (http.endpoints.count)
        close_endpoint(0);
    server_destroy(TAKE(http.server));
    vec_deinit(&http.endpoints);
}

static bool start(struct inspection *inspection, struct error *err)
{
    if (!http.addresses.count)
        return !http.token_given || error_usage(err, "--token-file is for --listen HOST:PORT") ||
               error_remedy(err, "add that");
    http.inspection = inspection;
    bool ok = (http.token || (http.token = token_generate(err))) &&
              (http.server = server_create(inspection, http.token, err));
    for (size_t i = 0; ok && i < http.addresses.count; i++)
        ok = open_address(&http.addresses.items[i], err);
    if (!ok)
        stop(inspection);
    return ok;
}

static void added(struct target *target)
{
    pid_t pid = target->snapshot.pid;
    vec_each (endpoint, &http.endpoints)
        if ((*endpoint)->pid == pid)
            return; // it has run another program
    vec_each (address, &http.addresses) {
        struct error err;
        if (address->kind != ADDRESS_DIRECTORY)
            continue;
        char *path = xasprintf("%s/%d.sock", address->name, pid);
        if (!open_process_endpoint(add_endpoint((struct endpoint){.path = path, .pid = pid}), &err))
            progress_notice("%s", error_text(&err).text);
    }
}

// The socket of the process that the user named outlives it, as its figures do.
static void ticked(struct inspection *inspection)
{
    if (!http.server)
        return;
    SCOPED(map_deinit) struct map wanted = {0};
    vec_each (target, &inspection->targets)
        if (target == inspection->targets.items || !*(*target)->snapshot.ended)
            map_put(&wanted, (uint64_t)(*target)->snapshot.pid, *target);
    for (size_t i = http.endpoints.count; i-- > 0;) {
        struct endpoint *endpoint = http.endpoints.items[i];
        if (endpoint->pid && !map_get(&wanted, (uint64_t)endpoint->pid))
            close_endpoint(i);
        else if (!endpoint->listener)
            open_process_endpoint(endpoint, ERROR_LOGGED);
        else if (endpoint->paused)
            watch_endpoint(endpoint);
    }
}

static const struct extension serving = {
    .stage = STAGE_SERVING, .start = start, .added = added, .ticked = ticked, .stop = stop};
REGISTER(extensions, serving);

static const struct column columns[] = {
    {.key = "address", .title = "ADDRESS", .type = COLUMN_TEXT, .help = "a socket's path, or a URL"},
};

static bool run(const struct request *request, struct table *table, struct error *err)
{
    (void)request;
    if (!http.server)
        return error_set(err, "nothing is served") || error_remedy(err, "start meminspect with --listen");
    table->full = true;
    vec_each (endpoint, &http.endpoints) {
        scoped_free char *where = (*endpoint)->listener ? describe((*endpoint)->listener) : NULL;
        if (where)
            TABLE_ROW(table, TEXT(table_copy_text(table, where)));
    }
    return true;
}

static const struct command listening = {
    .name = "listening",
    .help = "where --listen serves",
    .topic = TOPIC_SESSION,
    .flags = LOCAL | ONCE,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, listening);
