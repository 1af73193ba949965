#include "jvm/wire/jdwp.h"

#include "base/memory.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define REPLY_BYTES_MAX (64 * MIB)
#define HANDSHAKE_MS 5000
#define BACKGROUND_MS 500
#define DISPOSE_MS 2000
#define ID_KINDS 5

void jdwp_init(struct jdwp *jdwp, int fd, const char *peer, bool is_agent)
{
    *jdwp = (struct jdwp){.fd = fd, .is_agent = is_agent};
    snprintf(jdwp->peer, sizeof jdwp->peer, "%s", peer);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

// Our agent lets go of everything when its connection ends, and so does a listener.
static void hang_up(struct jdwp *jdwp)
{
    jdwp->failed = jdwp->broken = true;
    shutdown(jdwp->fd, SHUT_RDWR);
}

void jdwp_reject(struct jdwp *jdwp)
{
    if (jdwp->failed)
        return;
    error_set(&jdwp->error, "%s sent a malformed reply", jdwp->peer);
    hang_up(jdwp);
}

bool jdwp_ok(struct jdwp *jdwp)
{
    if (jdwp->reply.bad && jdwp->status == JDWP_OK)
        jdwp_reject(jdwp);
    return !jdwp->failed;
}

bool jdwp_end(struct jdwp *jdwp, struct error *err)
{
    bool ok = jdwp_ok(jdwp);
    if (!ok)
        *err = jdwp->error;
    packet_deinit(&jdwp->reply);
    jdwp->failed = jdwp->broken;
    return ok;
}

// What has come so far stays in `incoming`, so that a wait can be taken up again.
static bool receive_message(struct jdwp *jdwp, const struct timeout *timeout)
{
    struct packet *incoming = &jdwp->incoming;
    if (!transfer_receive(jdwp->fd, incoming, JDWP_HEADER_BYTES, NULL, timeout, &jdwp->error))
        return false;
    incoming->position = 0;
    uint64_t size = packet_get(incoming, 4);
    if (size < JDWP_HEADER_BYTES)
        return error_set(&jdwp->error, "%s sent a malformed reply", jdwp->peer);
    if (size > REPLY_BYTES_MAX)
        return error_set(&jdwp->error, "%s announced a reply of %lu bytes, and the limit is %lu MiB",
                         jdwp->peer, size, REPLY_BYTES_MAX / MIB);
    return transfer_receive(jdwp->fd, incoming, size, NULL, timeout, &jdwp->error);
}

// A VM also sends events, which want no answer.
static bool receive_reply(struct jdwp *jdwp, const struct timeout *timeout)
{
    while (jdwp->awaited) {
        if (!receive_message(jdwp, timeout))
            return false;
        packet_deinit(&jdwp->reply);
        jdwp->reply = jdwp->incoming;
        jdwp->incoming = (struct packet){0};
        uint32_t serial = packet_get(&jdwp->reply, 4);
        jdwp->awaited = !(packet_get(&jdwp->reply, 1) & JDWP_REPLY_FLAG);
        jdwp->status = packet_get(&jdwp->reply, 2);
        if (!jdwp->awaited && serial != jdwp->serial)
            return error_set(&jdwp->error, "%s sent a malformed reply", jdwp->peer);
    }
    return true;
}

static bool send_request(struct jdwp *jdwp, enum jdwp_command command, const struct packet *request,
                         const struct timeout *timeout)
{
    scoped_packet struct packet message = {0};
    packet_put_message(&message, ++jdwp->serial, 0, command, request);
    jdwp->awaited = true;
    if (transfer_send(jdwp->fd, &message, timeout, &jdwp->error))
        return true;
    jdwp->error.kind = ERROR_FAILED; // half a request cannot be taken back
    return false;
}

static uint64_t limit_ms(const struct jdwp *jdwp, enum jdwp_command command)
{
    switch (command) {
    case JDWP_INSTANCE_COUNTS:
    case JDWP_INSTANCES:
    case JDWP_REFERRING_OBJECTS:
    case AGENT_REFERRERS:
    case AGENT_GROUPS:
    case AGENT_LARGEST:
    case AGENT_GRAPH_WALK:
    case AGENT_GRAPH_IDS:
        return WALK_MS;
    default:
        return jdwp->background ? BACKGROUND_MS : ANSWER_MS;
    }
}

static void check_status(struct jdwp *jdwp, enum jdwp_command command)
{
    switch (jdwp->status) {
    case JDWP_OK:
    case JDWP_INVALID_OBJECT:
    case JDWP_INVALID_CLASS:
    case JDWP_CLASS_NOT_PREPARED:
        return;
    case JDWP_VM_DEAD:
        error_set(&jdwp->error, "the JVM is shutting down");
        break;
    case JDWP_NOT_IMPLEMENTED:
        error_set(&jdwp->error, "%s does not implement JDWP command %d/%d", jdwp->peer, command >> 8,
                  command & 0xff);
        error_remedy(&jdwp->error, "attach by pid, without --jdwp");
        break;
    case JDWP_OUT_OF_MEMORY:
        error_set(&jdwp->error, "%s has no memory for this", jdwp->peer);
        error_remedy(&jdwp->error, "attach anew to drop the ids given so far");
        break;
    default:
        error_set(&jdwp->error, "%s refused command %d/%d with JDWP error %d", jdwp->peer, command >> 8,
                  command & 0xff, jdwp->status);
    }
    jdwp->failed = true;
}

struct packet *jdwp_call(struct jdwp *jdwp, enum jdwp_command command, const struct packet *request)
{
    struct timeout timeout = timeout_start(jdwp->peer, limit_ms(jdwp, command));
    timeout.background = jdwp->background;
    if (jdwp_ok(jdwp)) {
        if (receive_reply(jdwp, &timeout) && send_request(jdwp, command, request, &timeout) &&
            receive_reply(jdwp, &timeout))
            check_status(jdwp, command);
        else if (jdwp->error.kind == ERROR_AGAIN)
            jdwp->failed = true;
        else
            hang_up(jdwp);
    }
    if (jdwp->failed && jdwp->status == JDWP_OK)
        jdwp->status = JDWP_VM_DEAD;
    jdwp->reply.bad |= jdwp->status != JDWP_OK;
    return &jdwp->reply;
}

struct packet *jdwp_ask(struct jdwp *jdwp, enum jdwp_command command, uint64_t id)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, id, 8);
    return jdwp_call(jdwp, command, &request);
}

void jdwp_tell(struct jdwp *jdwp, enum jdwp_command command)
{
    scoped_packet struct packet message = {0};
    struct timeout timeout = timeout_start(jdwp->peer, BACKGROUND_MS);
    timeout.background = true;
    packet_put_message(&message, 0, 0, command, &(struct packet){0});
    if (!jdwp->broken && !transfer_send(jdwp->fd, &message, &timeout, &jdwp->error))
        hang_up(jdwp);
}

static bool exchange_handshake(struct jdwp *jdwp, struct error *err)
{
    scoped_packet struct packet greeting = {0}, answer = {0};
    struct timeout timeout = timeout_start(jdwp->peer, HANDSHAKE_MS);
    packet_put_bytes(&greeting, JDWP_HANDSHAKE, strlen(JDWP_HANDSHAKE));
    bool ended = false;
    if (!transfer_send(jdwp->fd, &greeting, &timeout, err) ||
        !transfer_receive(jdwp->fd, &answer, greeting.size, &ended, &timeout, err))
        return error_remedy(err, "check that this is the port of -agentlib:jdwp");
    return (!ended && memcmp(answer.bytes, greeting.bytes, greeting.size) == 0) ||
           error_set(err, "%s %s", jdwp->peer,
                     answer.size ? "does not speak JDWP" : "closed the connection") ||
           error_remedy(err, "check that this is the port of -agentlib:jdwp");
}

bool jdwp_handshake(struct jdwp *jdwp, struct error *err)
{
    if (!exchange_handshake(jdwp, err)) {
        jdwp->error = *err;
        hang_up(jdwp);
        return false;
    }
    struct packet *sizes = jdwp_call(jdwp, JDWP_ID_SIZES, &(struct packet){0});
    bool usual = true;
    for (int i = 0; i < ID_KINDS; i++)
        usual &= packet_get(sizes, 4) == 8;
    return jdwp_end(jdwp, err) &&
           (usual ||
            error_set(err, "%s has ids that are not 8 bytes long, which meminspect cannot read", jdwp->peer));
}

bool jdwp_is_closed(const struct jdwp *jdwp)
{
    return poll(&(struct pollfd){.fd = jdwp->fd, .events = POLLRDHUP}, 1, 0) > 0;
}

// Waiting for the other side to close makes sure that it has let go before we say that we have left.
void jdwp_deinit(struct jdwp *jdwp)
{
    scoped_packet struct packet rest = {0};
    struct timeout timeout = timeout_start(jdwp->peer, DISPOSE_MS);
    timeout.background = true;
    if (!jdwp->broken && !jdwp->awaited && send_request(jdwp, JDWP_DISPOSE, &rest, &timeout))
        transfer_receive(jdwp->fd, &rest, 64 * KIB, &(bool){0}, &timeout, &jdwp->error);
    close(jdwp->fd);
    packet_deinit(&jdwp->incoming);
    packet_deinit(&jdwp->reply);
}
