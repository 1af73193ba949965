#include "jvm/wire/transfer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/progress.h"
#include "base/units.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define STEP_MS 50
#define CHUNK_BYTES (256 * KIB)

struct timeout timeout_start(const char *peer, uint64_t limit_ms)
{
    return (struct timeout){.peer = peer, .began_ms = clock_now_ms(), .limit_ms = limit_ms};
}

bool timeout_step(const struct timeout *timeout, int fd, short events, bool *ready, struct error *err)
{
    uint64_t waited_ms = clock_now_ms() - timeout->began_ms;
    if (waited_ms > timeout->limit_ms)
        return error_again(err, "%s did not answer within %s", timeout->peer,
                           format_duration((double)timeout->limit_ms).text) ||
               error_remedy(err, "it may be stopped, or in a long collection");
    if (!timeout->background &&
        (waited_ms >= STEP_MS ? !progress_step("waiting for the JVM", 0, 0) : progress_cancelled()))
        return error_again(err, "cancelled");
    *ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, fd < 0 ? 1 : STEP_MS) > 0;
    return true;
}

bool timeout_wait(const struct timeout *timeout, int fd, short events, struct error *err)
{
    for (bool ready = false; !ready;)
        if (!timeout_step(timeout, fd, events, &ready, err))
            return false;
    return true;
}

static bool failed(ssize_t result)
{
    return result < 0 && errno != EAGAIN && errno != EINTR;
}

bool transfer_send(int fd, const struct packet *packet, const struct timeout *timeout, struct error *err)
{
    if (packet->bad)
        return error_set(err, "out of memory");
    for (size_t done = 0; done < packet->size;) {
        ssize_t sent = send(fd, packet->bytes + done, packet->size - done, MSG_NOSIGNAL);
        if (failed(sent))
            return error_errno(err, "%s closed the connection", timeout->peer);
        if (sent < 0 && !timeout_wait(timeout, fd, POLLOUT, err))
            return false;
        done += (size_t)MAX(sent, 0);
    }
    return true;
}

bool transfer_receive(int fd, struct packet *packet, size_t size, bool *ended, const struct timeout *timeout,
                      struct error *err)
{
    while (packet->size < size) {
        size_t wanted = MIN(size - packet->size, CHUNK_BYTES);
        if (!packet_reserve(packet, wanted))
            return error_set(err, "out of memory");
        if (!timeout_wait(timeout, fd, POLLIN, err))
            return false;
        ssize_t got = recv(fd, packet->bytes + packet->size, wanted, 0);
        if (got == 0 && ended)
            return *ended = true;
        if (got == 0 || failed(got))
            return error_set(err, "%s closed the connection", timeout->peer);
        packet->size += (size_t)MAX(got, 0);
    }
    return true;
}
