// Cancels a thread that holds a lock and is half way through a write, and then takes the lock.
#include "target.h"

#include <mutex>
#include <pthread.h>

static std::mutex lock;
static int ends[2];

static void *write_locked(void *unused)
{
    static char data[1 << 20];
    std::lock_guard<std::mutex> held(lock);
    while (write(ends[1], data, sizeof data) > 0)
        continue;
    return unused;
}

int main()
{
    pthread_t thread;
    char byte = 0;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, nullptr, write_locked, nullptr) == 0);
    CHECK(read(ends[0], &byte, 1) == 1);
    ready();
    next_command();
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, nullptr) == 0);
    say(lock.try_lock() ? "unlocked" : "still locked");
}
