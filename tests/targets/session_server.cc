// A server for the benchmarks, in ordinary C++. One thread makes requests, and a pool parses them, updates a
// shared cache of sessions and renders the replies, so many blocks are freed by another thread than their
// own. Each command is a number of requests. The answer is how many bytes the replies had. "pid" answers with
// that.
#include "target.h"

#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

constexpr int WORKERS = 4, USERS = 20000, BATCH = 200, HISTORY = 6;

using Headers = std::map<std::string, std::string>;

struct Session {
    std::mutex lock;
    std::deque<std::string> history;
};

class Sessions
{
    std::mutex lock;
    std::unordered_map<std::string, std::shared_ptr<Session>> by_cookie;

  public:
    std::shared_ptr<Session> open(const std::string &cookie)
    {
        std::lock_guard guard(lock);
        auto &session = by_cookie[cookie];
        return session ? session : session = std::make_shared<Session>();
    }
};

static Sessions sessions;

static Headers parse(const std::string &request)
{
    Headers headers;
    std::istringstream lines(request);
    std::getline(lines, headers["request"]);
    for (std::string name, value; std::getline(lines, name, ':') && std::getline(lines, value);)
        headers[name] = value;
    return headers;
}

static std::string serve(const std::string &request)
{
    Headers headers = parse(request);
    auto session = sessions.open(headers["Cookie"]);
    std::lock_guard guard(session->lock);
    session->history.push_back(headers["request"]);
    if (session->history.size() > HISTORY)
        session->history.pop_front();
    std::ostringstream reply;
    reply << "HTTP/1.1 200 OK\nServer: " << headers["Host"] << "\n\n";
    for (const auto &visit : session->history)
        reply << "<li>" + visit + "</li>\n";
    return reply.str();
}

class Pool
{
    std::mutex lock;
    std::condition_variable has_work;
    std::deque<std::packaged_task<size_t()>> queue;

    std::packaged_task<size_t()> take()
    {
        std::unique_lock guard(lock);
        has_work.wait(guard, [this] { return !queue.empty(); });
        auto task = std::move(queue.front());
        queue.pop_front();
        return task;
    }

  public:
    Pool()
    {
        for (int i = 0; i < WORKERS; i++)
            std::thread([this] {
                for (;;)
                    take()();
            }).detach();
    }

    std::future<size_t> submit(std::vector<std::string> requests)
    {
        std::lock_guard guard(lock);
        queue.emplace_back([requests = std::move(requests)] {
            size_t bytes = 0;
            for (const auto &request : requests)
                bytes += serve(request).size();
            return bytes;
        });
        has_work.notify_one();
        return queue.back().get_future();
    }
};

static std::string make_request(long number)
{
    return "GET /catalog/items/" + std::to_string(number % 977) + " HTTP/1.1\nHost: shop.example.org\n" +
           "User-Agent: benchmark/1.0 (X11; Linux x86_64)\nAccept: text/html\nCookie: session=user-" +
           std::to_string(1000000 + number * 7919 % USERS) + "\n";
}

int main()
{
    Pool &pool = *new Pool; // its threads outlive main()
    ready();
    for (const char *command; (command = next_command());) {
        if (is(command, "pid")) {
            say("%d", getpid());
            continue;
        }
        std::vector<std::future<size_t>> replies;
        for (long number = 0, count = atol(command); number < count;) {
            std::vector<std::string> batch;
            while (batch.size() < BATCH)
                batch.push_back(make_request(number++));
            replies.push_back(pool.submit(std::move(batch)));
        }
        size_t bytes = 0;
        for (auto &reply : replies)
            bytes += reply.get();
        say("%zu", bytes);
    }
}
