// A small server that is not quite right, for scripts/demo: it has a leak, a cache that levels off, and
// churn.
#include "target.h"

#include <signal.h>

struct session {
    struct session *next;
    char *user;
    char history[900];
};

static struct session *sessions;
static char *cache[2000];

NOINLINE static void open_session(const char *user)
{
    struct session *session = calloc(1, sizeof *session); // never closed
    session->user = strdup(user);
    session->next = sessions;
    sessions = session;
}

NOINLINE static void cache_page(unsigned key)
{
    free(cache[key % 2000]);
    cache[key % 2000] = memset(malloc(1500), ' ', 1500);
}

NOINLINE static void render(unsigned request)
{
    free(keep(malloc(256 + request % 4096)));
}

NOINLINE static void serve(unsigned request)
{
    if (request % 4 == 0)
        open_session("guest@example.org");
    cache_page(request * 7);
    render(request);
}

int main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    ready();
    for (unsigned request = 0; request < 4000000; request++) { // about a gigabyte, in half an hour
        serve(request);
        usleep(400);
    }
}
