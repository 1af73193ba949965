// Never stops adding to the heads of two lists.
#include "target.h"

#include <pthread.h>

#define FIRST 50000

struct node {
    char payload[200];
    struct node *next;
};

struct server {
    struct node *requests;
    long unused;
};

struct node *g_sessions;
struct server *g_server;

static void prepend(struct node **head)
{
    struct node *node = calloc(1, sizeof *node);
    node->next = *head;
    __atomic_store_n(head, node, __ATOMIC_RELEASE);
}

static void *run(void *unused)
{
    for (int turn = 1; turn < 200000; turn++, usleep(200)) {
        prepend(&g_sessions);
        prepend(&g_server->requests);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    g_server = calloc(1, sizeof *g_server);
    for (int i = 0; i < FIRST; i++) {
        prepend(&g_sessions);
        prepend(&g_server->requests);
    }
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
    ready();
    while (next_command())
        say("done");
    _exit(0);
}
