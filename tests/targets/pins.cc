// Fragments its heap: a few long-lived objects stay among many that are freed.
//   scatter   allocates both, and frees the many
//   release   frees the few; `release most` keeps the last, so that its page is not left empty
#include "target.h"

#define SESSIONS 4000
#define REQUESTS_A_SESSION 47

// They are of one size, so that an allocator with size classes mixes them too.
struct Session {
    virtual ~Session() = default;
    char state[120] = {1};
};

struct Request {
    virtual ~Request() = default;
    char body[120] = {1};
};

// These fill their pages, and so pin next to nothing.
struct Setting {
    virtual ~Setting() = default;
    char value[248] = {1};
};

static Session *sessions[SESSIONS];
static Request *requests[SESSIONS][REQUESTS_A_SESSION];
static Setting *settings[5 * SESSIONS];

NOINLINE static void scatter()
{
    for (auto &setting : settings)
        setting = new Setting;
    for (int i = 0; i < SESSIONS; i++) {
        sessions[i] = new Session; // @session
        for (auto &request : requests[i])
            request = new Request;
    }
    for (auto &batch : requests)
        for (auto request : batch)
            delete request;
}

int main(int, char **argv)
{
    // The kernel could fill what was given back, and an allocator may have touched a huge page already.
    if (!prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) && prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0)
        execv("/proc/self/exe", argv);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "scatter"))
            scatter();
        else
            for (auto session : sessions)
                if (is(command, "release") || session != sessions[SESSIONS - 1])
                    delete session;
    }
}
