// The connections. libmicrohttpd runs on the inspection's thread, when its descriptors are ready, and no
// socket blocks: so a slow client costs a buffer and nothing else.
#pragma once

#include "http/listener.h"
#include "inspection/inspection.h"

#define CONNECTIONS_MAX 64 // one more closes the one that has waited longest since it was last answered
#define IDLE_SECONDS 10
#define HEADER_BYTES_MAX (32 * KIB) // the request line and headers, with the library's notes on them

// Clients over TCP must show `token`, which must outlive the server. It may be NULL if there are none.
struct server *server_create(struct inspection *inspection, const char *token, struct error *err);
void server_destroy(struct server *server);

// Takes in the clients that wait. False if there is no descriptor for them.
bool server_accept(struct server *server, const struct listener *listener);
// Answers what has been asked. A command may tick, so targets and their sockets can be gone afterwards.
void server_run(void *context);
