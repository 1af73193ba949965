// incident WORD: a small service with one fault, or with none. It serves 200 requests a second, by the clock,
// until its input ends.
#include "target.h"

#include <chrono>
#include <deque>
#include <fcntl.h>
#include <memory>
#include <poll.h>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unordered_map>
#include <vector>

static const size_t MIB = 1 << 20;
static std::string fault;

struct Session {
    virtual ~Session() = default;
    char state[4000] = {1};
};

struct Reply {
    virtual ~Reply() = default;
    char body[4000] = {1};
};

struct Ticket {
    virtual ~Ticket() = default;
    long number = 0;
};

struct Server {
    std::vector<std::string> page_cache;
    std::deque<std::string> recent;
};

std::unordered_map<long, std::unique_ptr<Session>> g_sessions;
std::vector<std::unique_ptr<Ticket>> g_tickets;
std::unique_ptr<Server> g_server;

NOINLINE static void open_session()
{
    g_sessions[static_cast<long>(g_sessions.size())].reset(new Session); // @session
}

NOINLINE static void reply()
{
    keep(new Reply); // @reply
}

NOINLINE static void build_report()
{
    void *report = malloc(80 * MIB); // @report
    free(keep(memset(report, 1, 80 * MIB)));
}

NOINLINE static void *touch(int flags, int fd, size_t bytes)
{
    char *memory = static_cast<char *>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, 0)); // @mmap
    CHECK(memory != MAP_FAILED);
    return memset(memory, 1, bytes);
}

static void map_file(int fd, size_t bytes)
{
    CHECK(fd >= 0 && ftruncate(fd, static_cast<off_t>(bytes)) == 0);
    touch(MAP_SHARED, fd, bytes);
}

static void wait_deep_in_stack()
{
    char frame[256 << 10];
    pthread_setname_np(pthread_self(), ("poller-" + std::to_string(gettid() % 1000)).c_str());
    keep(memset(frame, 1, sizeof frame));
    for (;;)
        pause();
}

// Frees 60 MiB, and keeps a ticket from between each two blocks, or only one from after them all.
static void fragment(bool everywhere)
{
    std::vector<std::unique_ptr<Reply>> replies(60 * MIB / sizeof(Reply));
    g_tickets.reserve(replies.size());
    for (auto &each : replies) {
        each.reset(new Reply);
        if (everywhere || &each == &replies.back())
            g_tickets.emplace_back(new Ticket);
    }
    keep(new std::string(5000, 'x'));
}

static void fill_page_cache()
{
    g_server->page_cache.assign(6000, std::string(8000, 'p'));
}

// The last of four workers is the odd one. They go on to serve, and so does the master, idly.
static void fork_workers()
{
    for (int worker = 1; worker <= 4; worker++) {
        if (fork())
            continue;
        allow_tracing();
        for (size_t i = 0; fault == "unshared" && i < g_server->page_cache.size(); i++)
            g_server->page_cache[i].assign(8000, 'w');
        if (fault == "large-worker" && worker == 4)
            fill_page_cache();
        fault = fault == "all-workers" || (fault == "bad-worker" && worker == 4) ? "growing" : "none";
        say("forked");
        return;
    }
    fault = "none";
}

static void prepare()
{
    g_server.reset(new Server);
    g_server->recent.assign(2000, std::string(1000, 'r'));
    if (fault == "held" || fault == "unshared" || fault == "growing-beside-held")
        fill_page_cache();
    for (int i = 0; fault == "lost" && i < 10000; i++)
        reply();
    if (fault == "pinned" || fault == "free")
        fragment(fault == "pinned");
    for (int i = 0; fault == "threads" && i < 160; i++)
        std::thread(wait_deep_in_stack).detach();
    if (fault == "shared")
        map_file(memfd_create("frames", 0), 48 * MIB);
    if (fault == "files")
        map_file(open("index.dat", O_RDWR | O_CREAT, 0600), 48 * MIB);
    if (fault == "mappings")
        touch(MAP_PRIVATE | MAP_ANONYMOUS, -1, 48 * MIB);
    if (fault == "spiked")
        build_report();
    if (fault == "unshared" || fault.find("worker") != std::string::npos)
        fork_workers();
}

static void serve(long number)
{
    g_server->recent.pop_front();
    g_server->recent.emplace_back(1000, 'r');
    for (int i = 0; i < (fault == "oom" ? 40 : fault.rfind("growing", 0) == 0); i++)
        open_session();
    if (fault == "losing")
        reply();
    if (fault == "spiking" && number % 300 == 200)
        build_report();
    if (fault == "more-threads" && number % 20 == 0)
        std::thread(wait_deep_in_stack).detach();
    if (fault == "more-mappings")
        touch(MAP_PRIVATE | MAP_ANONYMOUS, -1, 8192);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    pid_t master = getpid();
    fault = argv[1];
    prepare();
    if (getpid() == master)
        ready();
    auto began = std::chrono::steady_clock::now();
    bool idle = fault == "held" || fault == "lost" || fault == "pinned" || fault == "free";
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    for (long served = 0; poll(&input, 1, idle ? -1 : 5) <= 0;)
        while (served < (std::chrono::steady_clock::now() - began) / std::chrono::milliseconds(5))
            serve(served++);
    while (wait(nullptr) > 0)
        ;
    _exit(0);
}
