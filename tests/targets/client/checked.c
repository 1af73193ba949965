// A user of the client library. Its tests build it, since it has to be linked with that.
// The parent fills 64 MiB and forks; the child writes 16 MiB on one line and 8 MiB on another.
#include "../target.h"

#include "client/fork-sharing-checker/Checker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MIB (1UL << 20)

static volatile sig_atomic_t children_ended;

static void count_child(int signal)
{
    children_ended += signal == SIGCHLD;
}

// Paced, because an ordinary user's sample buffers are small.
static NOINLINE void scribble(char *block, size_t size)
{
    for (size_t at = 0; at < size; at += MIB / 4) {
        memset(block + at, 2, MIB / 4); // @scribble
        usleep(2000);
    }
}

static NOINLINE void work(char *block, bool dumps)
{
    signal(SIGCHLD, count_child);
    close(STDIN_FILENO); // as a daemon does, which then counts on getting that number again
    errno = EDOM;
    forkSharingCOWTracker("cow", "-last", true);
    CHECK(errno == EDOM && open("/dev/null", O_RDONLY) == STDIN_FILENO);
    scribble(block, 16 * MIB); // @first
    forkSharingCOWDump("cow", NULL, false);
    scribble(block + 16 * MIB, 8 * MIB); // @second
    if (dumps)
        forkSharingChecker("the child", "-0", false);
    CHECK(chdir("/") == 0 && !children_ended && wait(NULL) < 0);
}

// Its arguments: "dumps" or not, and "exit" or "_exit".
int main(int argc, char **argv)
{
    CHECK(argc == 3);
    char *block = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(block, 64 * MIB, MADV_NOHUGEPAGE);
    memset(block, 1, 64 * MIB);
    pid_t child = fork();
    if (!child) {
        work(block, is(argv[1], "dumps"));
        (is(argv[2], "exit") ? exit : _exit)(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    if (is(argv[1], "dumps"))
        forkSharingChecker("the parent", "-0", false);
    say("%d %lu", child, (unsigned long)block);
    return 0;
}
