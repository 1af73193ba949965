#include "http/router.h"

#include "base/text.h"
#include "base/units.h"
#include "http/commands.h"
#include "http/reply.h"

#include <limits.h>
#include <string.h>

// What follows the route's part of the path, or NULL if it is not this route's.
static const char *match(const struct route *route, const char *path)
{
    size_t length = strlen(route->path);
    if (!text_starts(path, route->path) || (path[length] && path[length] != '/'))
        return NULL;
    const char *rest = path + length + (path[length] == '/');
    return route->open || !*rest ? rest : NULL;
}

static void dispatch(struct exchange *exchange, const char *path)
{
    registry_each (entry, routes) {
        const struct route *route = *entry;
        const char *rest =
            route->scope & (exchange->target ? AT_PROCESS : AT_ROOT) ? match(route, path) : NULL;
        if (!rest)
            continue;
        if (reply_needs_method(exchange, route->post, route->post ? "this is a control" : "this only reads"))
            route->answer(exchange, rest);
        return;
    }
    if (exchange->target)
        commands_answer(exchange, path);
    else
        reply_fail(exchange, MHD_HTTP_NOT_FOUND, "there is nothing at %s; GET / lists the processes",
                   exchange->path);
}

void router_answer(struct exchange *exchange)
{
    struct error err;
    if (!exchange_negotiate(exchange, &err)) {
        reply_error(exchange, &err);
        return;
    }
    // Discovery may drop a target, so do it before we hold a pointer to one.
    inspection_discover(exchange->inspection);
    const char *path = exchange->path + (*exchange->path == '/');
    size_t digits = strspn(path, "0123456789");
    if (digits && (!path[digits] || path[digits] == '/')) {
        scoped_free char *pid = xasprintf("%.*s", (int)digits, path);
        uint64_t number = 0;
        if (!parse_number(pid, INT_MAX, &number) ||
            !(exchange->target = exchange_find_target(exchange, (pid_t)number))) {
            reply_fail(exchange, MHD_HTTP_NOT_FOUND, "pid %s is not inspected; GET / lists those that are",
                       pid);
            return;
        }
        path += digits + (path[digits] == '/');
    }
    dispatch(exchange, path);
}
