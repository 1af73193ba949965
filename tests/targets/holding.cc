// A service whose memory is held in many ways. "drop NAME" lets one holder go, and prints the bytes that
// malloc got back.
#include "target.h"

#include <deque>
#include <list>
#include <malloc.h>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

struct Session {
    long id;
    std::string user, token;
};

struct Entry {
    char payload[400];
};

struct Server {
    std::unordered_map<std::string, std::string> page_cache;
    std::map<long, std::string> replies;
    std::map<long, Entry *> by_id; // two indexes of the same entries
    std::list<Entry *> by_age;
};

struct Link {
    Link *next;
    char payload[208]; // fills its block, whose spare word could keep a stale pointer
};

std::unordered_map<long, std::unique_ptr<Session>> g_sessions;
std::deque<std::string> g_audit_log;
std::unique_ptr<Server> g_server;
Link *g_chain;
thread_local std::vector<std::string> t_scratch;
static const int workers = 8;
static pthread_barrier_t started;

static __attribute__((noinline)) void open_session(long id)
{
    g_sessions[id].reset(
        new Session{id, "user-name-" + std::to_string(id * 1000003), std::string(60 + id % 100, 't')});
}

static __attribute__((noinline)) void handle()
{
    char *volatile request = static_cast<char *>(malloc(100000));
    pthread_barrier_wait(&started);
    while (request)
        pause();
}

static void fill()
{
    g_server.reset(new Server);
    for (long i = 0; i < 30000; i++) {
        open_session(i);
        if (i % 3 == 0)
            g_audit_log.push_back("GET /orders/" + std::to_string(i) + std::string(40 + i % 300, 'x'));
        if (i % 10 == 0) {
            g_server->page_cache["/page/" + std::to_string(i)] = std::string(500 + i % 1700, 'h');
            g_server->replies[i] = std::string(300 + i % 500, 'r');
            g_server->by_age.push_back(g_server->by_id[i] = new Entry());
            g_chain = new Link{g_chain, {}};
            t_scratch.emplace_back(100, 's');
        }
    }
}

static void drop(const std::string &name)
{
    if (name == "g_sessions")
        decltype(g_sessions)().swap(g_sessions);
    else if (name == "g_audit_log")
        decltype(g_audit_log)().swap(g_audit_log);
    else if (name == "g_server->page_cache")
        decltype(g_server->page_cache)().swap(g_server->page_cache);
    else if (name == "g_server->replies")
        g_server->replies.clear();
    else if (name == "t_scratch")
        decltype(t_scratch)().swap(t_scratch);
    while (name == "g_chain" && g_chain)
        delete std::exchange(g_chain, g_chain->next);
}

static size_t in_use()
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 totals = mallinfo2();
#else
    struct mallinfo totals = mallinfo();
#endif
    return totals.uordblks + totals.hblkhd;
}

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    pthread_barrier_init(&started, nullptr, workers + 2);
    std::thread([] {
        pthread_setname_np(pthread_self(), "lambda");
        char *volatile buffer = static_cast<char *>(malloc(300000));
        pthread_barrier_wait(&started);
        while (buffer)
            pause();
    }).detach();
    for (int i = 0; i < workers; i++)
        std::thread(handle).detach();
    pthread_barrier_wait(&started);
    puts("ready");
    for (char line[100]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        size_t before = in_use();
        if (strcmp(line, "fill") == 0)
            fill();
        else
            drop(line + strlen("drop "));
        printf("%ld\n", static_cast<long>(before - in_use()));
    }
    _exit(0);
}
