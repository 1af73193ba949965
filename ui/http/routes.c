#include "http/routes.h"

#include "base/text.h"
#include "base/units.h"

#include <limits.h>
#include <string.h>

enum scope {
    AT_ROOT = 1 << 0,    // /PATH
    AT_PROCESS = 1 << 1, // /PID/PATH
};

static const struct route {
    const char *path;
    unsigned scope;
    bool open; // more may follow, after a slash
    bool post;
    void (*answer)(struct exchange *exchange, const char *rest);
} routes[] = {
    {.path = "", .scope = AT_ROOT, .answer = answer_processes},
    {.path = "", .scope = AT_PROCESS, .answer = answer_overview},
    {.path = "metrics", .scope = AT_ROOT | AT_PROCESS, .answer = answer_metrics},
    {.path = "debug/pprof", .scope = AT_ROOT | AT_PROCESS, .open = true, .answer = answer_pprof},
    {.path = "export", .scope = AT_ROOT | AT_PROCESS, .open = true, .answer = answer_export},
    {.path = "ctl", .scope = AT_PROCESS, .post = true, .answer = answer_ctl},
    {.path = "each", .scope = AT_PROCESS, .open = true, .answer = answer_each},
    {.path = "at", .scope = AT_PROCESS, .open = true, .answer = answer_at},
};

// What follows the route's part of the path, or NULL if it is not this route's.
static const char *match(const struct route *route, const char *path)
{
    size_t length = strlen(route->path);
    if (!text_starts(path, route->path) || (path[length] && path[length] != '/'))
        return NULL;
    const char *rest = path + length + (path[length] == '/');
    return route->open || !*rest ? rest : NULL;
}

// After an exec one pid has several targets, and the last is the program that it runs now.
struct target *route_find_target(const struct inspection *inspection, pid_t pid)
{
    for (size_t i = inspection->targets.count; i-- > 0;)
        if (inspection->targets.items[i]->snapshot.pid == pid)
            return inspection->targets.items[i];
    return NULL;
}

static void dispatch(struct exchange *exchange, const char *path)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        const char *rest =
            route->scope & (exchange->target ? AT_PROCESS : AT_ROOT) ? match(route, path) : NULL;
        if (!rest)
            continue;
        if (exchange_needs_method(exchange, route->post,
                                  route->post ? "this is a control" : "this only reads"))
            route->answer(exchange, rest);
        return;
    }
    if (exchange->target)
        answer_command(exchange, path);
    else
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %s; GET / lists the processes",
                      exchange->path);
}

void route(struct exchange *exchange)
{
    if (!exchange_negotiate(exchange))
        return;
    // Only here: it may drop a target, and from now on we hold one.
    inspection_discover(exchange->inspection);
    const char *path = exchange->path + (*exchange->path == '/');
    size_t digits = strspn(path, "0123456789");
    if (digits && (!path[digits] || path[digits] == '/')) {
        scoped_free char *pid = xasprintf("%.*s", (int)digits, path);
        uint64_t number = 0;
        if (!parse_number(pid, INT_MAX, &number) ||
            !(exchange->target = route_find_target(exchange->inspection, (pid_t)number))) {
            exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "pid %s is not inspected; GET / lists those that are",
                          pid);
            return;
        }
        path += digits + (path[digits] == '/');
    }
    dispatch(exchange, path);
}
