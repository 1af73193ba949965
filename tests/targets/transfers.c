// Makes the transfer that its argument names, and says "whole" if it got the full count and the right bytes.
// Its peer, a child, moves a part and then waits for a line of input. With `again` it repeats until the input
// ends, and the peer does not wait.
#include "target.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define SIZE (4 << 20)
#define MESSAGES 600
#define SMALL 200 // a terminal's VMIN is one byte

static const char *kind;
static bool again;
static char data[SIZE], received[SIZE];
static int ours, theirs, file, pipe_ends[2];
static size_t size = SIZE;

static bool is_one_of(const char *kinds)
{
    char word[40];
    snprintf(word, sizeof word, " %s ", kind);
    return strstr(kinds, word);
}

static bool receives(void)
{
    return is_one_of(" recv recvmsg recvmmsg lowat vmin aio ");
}

static void connect_tcp(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), small = 32768;
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    CHECK(connect(ends[0], (struct sockaddr *)&address, sizeof address) == 0);
    ends[1] = accept(listener, NULL, NULL);
}

static void connect_ends(void)
{
    int ends[2];
    struct termios raw = {0};
    cfmakeraw(&raw);
    raw.c_cc[VMIN] = SMALL / 4;
    if (is_one_of(" write writev "))
        CHECK(pipe(pipe_ends) == 0), ends[0] = pipe_ends[1], ends[1] = pipe_ends[0];
    else if (is_one_of(" terminal vmin "))
        CHECK(openpty(&ends[1], &ends[0], NULL, &raw, NULL) == 0);
    else if (is_one_of(" tcp tcp_writev splice "))
        connect_tcp(ends);
    else
        CHECK(socketpair(AF_UNIX, is_one_of(" sendmmsg recvmmsg aio ") ? SOCK_SEQPACKET : SOCK_STREAM, 0,
                         ends) == 0);
    ours = ends[0];
    theirs = ends[1];
    size = is(kind, "vmin")                   ? SMALL / 4
           : is(kind, "lowat")                ? SMALL
           : is(kind, "splice")               ? 1 << 20
           : is(kind, "aio")                  ? 2
           : is_one_of(" sendmmsg recvmmsg ") ? MESSAGES * 1024
                                              : SIZE;
    if (is(kind, "lowat"))
        setsockopt(ours, SOL_SOCKET, SO_RCVLOWAT, &(int){SMALL}, sizeof(int));
}

static void serve_as_peer(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(ours);
    size_t piece = is_one_of(" sendmmsg recvmmsg ") ? 1024 : size > SMALL ? 65536 : size / 2;
    do {
        for (size_t done = 0, waited = again; done < size;) {
            size_t wanted = piece < size - done ? piece : size - done;
            ssize_t moved =
                receives() ? write(theirs, data + done, wanted) : read(theirs, received + done, wanted);
            if (moved <= 0)
                _exit(again ? 0 : 99);
            done += (size_t)moved;
            if (!waited++)
                next_command();
        }
        CHECK(receives() || memcmp(data, received, size) == 0);
    } while (again);
    _exit(0);
}

static ssize_t move_messages(char *bytes)
{
    static struct iovec buffers[MESSAGES];
    static struct mmsghdr messages[MESSAGES];
    for (size_t i = 0; i < MESSAGES; i++) {
        buffers[i] = (struct iovec){bytes + i * 1024, 1024};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &buffers[i], .msg_iovlen = 1};
    }
    return 1024L *
           (receives() ? recvmmsg(ours, messages, MESSAGES, 0, NULL) : sendmmsg(ours, messages, MESSAGES, 0));
}

// One poll ends at once, and the other when the peer closes its end.
static ssize_t await_two_events(void)
{
    aio_context_t context = 0;
    struct iocb polls[] = {
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (uint32_t)ours, .aio_buf = POLLIN},
        {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (uint32_t)ours, .aio_buf = POLLRDHUP}};
    struct io_event events[2];
    CHECK(syscall(SYS_io_setup, 2, &context) == 0 &&
          syscall(SYS_io_submit, context, 2, (struct iocb *[]){polls, polls + 1}) == 2);
    long count = syscall(SYS_io_getevents, context, 2, 2, events, NULL);
    CHECK(count < 2 || events[0].obj != events[1].obj);
    memcpy(received, data, size);
    return count;
}

static ssize_t transfer(void)
{
    char *bytes = receives() ? received : data;
    struct iovec three[] = {{bytes, 5}, {bytes + 5, SIZE / 2}, {bytes + 5 + SIZE / 2, SIZE / 2 - 5}};
    struct msghdr message = {.msg_iov = three, .msg_iovlen = 3};
    if (is(kind, "splice"))
        CHECK(pipe(pipe_ends) == 0 && fcntl(pipe_ends[1], F_SETPIPE_SZ, size) > 0 &&
              write(pipe_ends[1], data, size) > 0);
    return is_one_of(" writev tcp_writev ")   ? writev(ours, three, 3)
           : is(kind, "send")                 ? send(ours, data, size, 0)
           : is(kind, "sendmsg")              ? sendmsg(ours, &message, 0)
           : is(kind, "sendfile")             ? sendfile(ours, file, &(off_t){0}, size)
           : is(kind, "splice")               ? splice(pipe_ends[0], NULL, ours, NULL, size, 0)
           : is(kind, "recv")                 ? recv(ours, received, size, MSG_WAITALL)
           : is(kind, "recvmsg")              ? recvmsg(ours, &message, MSG_WAITALL)
           : is_one_of(" sendmmsg recvmmsg ") ? move_messages(bytes)
           : is(kind, "aio")                  ? await_two_events()
           : is_one_of(" lowat vmin ")        ? read(ours, received, size)
                                              : write(ours, data, size);
}

// These never block: they are cut while they copy.
static ssize_t copy_in_kernel(void)
{
    static int source = -1, copy;
    struct iovec two[] = {{received, SIZE / 2}, {received + SIZE / 2, SIZE / 2}};
    if (source < 0) {
        source = open(is(kind, "zero") ? "/dev/zero" : "/dev/urandom", O_RDONLY);
        copy = memfd_create("copy", 0);
    }
    lseek(copy, 0, SEEK_SET);
    return is(kind, "getrandom") ? getrandom(received, SIZE, 0)
           : is(kind, "readv")   ? readv(source, two, 2)
           : is(kind, "copy")    ? sendfile(copy, file, &(off_t){0}, SIZE)
                                 : read(source, received, SIZE);
}

static bool input_is_open(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0;
}

static void on_signal(int signal)
{
    (void)signal;
}

// Another thread than the one that waits closes a pipe, or shuts a socket.
static void *end_at_signal(void *signals)
{
    CHECK(sigwait(signals, &(int){0}) == 0 && (shutdown(ours, SHUT_WR) == 0 || close(ours) == 0));
    return NULL;
}

static void await_end(void)
{
    static sigset_t signals;
    sigaddset(&signals, SIGHUP);
    CHECK(pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0 &&
          pthread_create(&(pthread_t){0}, NULL, end_at_signal, &signals) == 0);
}

int main(int argc, char **argv)
{
    static void *volatile held;
    held = malloc(1); // `leaks` refuses an empty heap
    CHECK(held);
    kind = argv[1];
    again = argc > 2;
    for (size_t i = 0; i < SIZE; i++)
        data[i] = (char)(i * 7 + i / 251);
    file = memfd_create("data", 0);
    CHECK(write(file, data, SIZE) == SIZE);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    signal(SIGUSR2, on_signal); // with SA_RESTART
    if (is_one_of(" urandom zero getrandom readv copy ")) {
        for (ready(); input_is_open();)
            CHECK(copy_in_kernel() == SIZE);
        return 0;
    }
    connect_ends();
    if (fork() == 0)
        serve_as_peer();
    if (!is_one_of(" terminal vmin ")) // a hang-up would discard what is still unread
        close(theirs);
    if (getenv("ENDED_BY_THREAD"))
        await_end();
    if (getenv("NO_DESCRIPTORS"))
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) == 0);
    ready();
    do {
        ssize_t count = transfer();
        if (count != (ssize_t)size) {
            say("short %zd", count);
            return 1;
        }
    } while (again && input_is_open());
    int status = 0;
    CHECK(again || (wait(&status) > 0 && status == 0 && (!receives() || memcmp(data, received, size) == 0)));
    say("whole");
    while (next_command())
        continue;
}
