// The entry point, and the thread that answers the inspector.
#include "jvm/agent/agent.h"

#include "agent/our_library.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

DEFINE_OUR_NOTE();

#define REQUEST_BYTES_MAX (16 << 20)
#define LOCAL_REFERENCES 65536

static const struct {
    enum jdwp_command command;
    handler *serve;
} handlers[] = {
    {JDWP_ALL_CLASSES, serve_all_classes},
    {JDWP_SIGNATURE, serve_signature},
    {JDWP_FIELDS, serve_fields},
    {JDWP_STATIC_VALUES, serve_static_values},
    {JDWP_INSTANCES, serve_instances},
    {JDWP_SUPERCLASS, serve_superclass},
    {JDWP_CLASS_OF, serve_class_of},
    {JDWP_VALUES, serve_values},
    {JDWP_ARRAY_LENGTH, serve_array_length},
    {JDWP_ARRAY_VALUES, serve_array_values},
    {JDWP_REFLECTED_TYPE, serve_reflected_type},
    {AGENT_WATCH_COLLECTIONS, serve_watch_collections},
    {AGENT_COLLECTIONS, serve_collections},
    {AGENT_SAMPLE, serve_sample},
    {AGENT_SITES, serve_sites},
    {AGENT_REFERRERS, serve_referrers},
    {AGENT_GROUPS, serve_groups},
    {AGENT_LARGEST, serve_largest},
    {AGENT_SIZE, serve_size},
    {AGENT_GRAPH_WALK, serve_graph_walk},
    {AGENT_GRAPH_READ, serve_graph_read},
    {AGENT_GRAPH_IDS, serve_graph_ids},
};

static JavaVM *java_vm;
// The session of an inspector that was killed may still be clearing up when the next begins.
static pthread_mutex_t one_session = PTHREAD_MUTEX_INITIALIZER;

static bool receive(int socket, struct packet *packet, size_t size)
{
    if (size > REQUEST_BYTES_MAX || !packet_reserve(packet, size))
        return false;
    while (packet->size < size) {
        ssize_t got = recv(socket, packet->bytes + packet->size, size - packet->size, 0);
        if (got <= 0 && (got == 0 || errno != EINTR))
            return false;
        packet->size += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool send_reply(int socket, uint32_t serial, jvmtiError status, const struct packet *body)
{
    scoped_packet struct packet message = {0};
    packet_put_message(&message, serial, JDWP_REPLY_FLAG, status, status ? &(struct packet){0} : body);
    for (size_t done = 0; !message.bad && done < message.size;) {
        ssize_t sent = send(socket, message.bytes + done, message.size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return !message.bad;
}

static jvmtiError dispatch(struct session *session, unsigned command)
{
    for (size_t i = 0; i < sizeof handlers / sizeof *handlers; i++) {
        if (handlers[i].command != command)
            continue;
        jvmtiError status = JVMTI_ERROR_OUT_OF_MEMORY;
        if (JNI(session->jni, PushLocalFrame, LOCAL_REFERENCES) == JNI_OK) {
            status = handlers[i].serve(session);
            JNI(session->jni, PopLocalFrame, NULL);
        }
        (*session->jni)->ExceptionClear(session->jni);
        return session->reply.bad ? JVMTI_ERROR_OUT_OF_MEMORY : status;
    }
    return (jvmtiError)JDWP_NOT_IMPLEMENTED;
}

static bool serve_request(struct session *session, int socket)
{
    scoped_packet struct packet header = {0};
    if (!receive(socket, &header, JDWP_HEADER_BYTES))
        return false;
    size_t size = packet_get(&header, 4) - JDWP_HEADER_BYTES;
    uint32_t serial = packet_get(&header, 4);
    uint16_t command = packet_get(&header, 3);
    if (command == AGENT_GRAPH_END) {
        graph_end(session);
        return size == 0;
    }
    bool goes_on = receive(socket, &session->request, size) && command != JDWP_DISPOSE &&
                   send_reply(socket, serial, dispatch(session, command), &session->reply);
    packet_deinit(&session->request);
    packet_deinit(&session->reply);
    return goes_on;
}

static void serve(struct session *session, int socket)
{
    do {
        while (collections_wait(socket, trims_run(&session->trims)))
            samples_sweep(session);
    } while (serve_request(session, socket));
    graph_end(session);
    samples_stop(session);
    collections_stop(session);
    ids_deinit(session);
}

// Closing the socket tells the inspector that we have let go.
static void *run(void *argument)
{
    int socket = (int)(intptr_t)argument;
    struct session session = {.vm = java_vm};
    JavaVMAttachArgs thread = {.version = JNI_VERSION_1_6, .name = "meminspect"};
    pthread_setname_np(pthread_self(), thread.name);
    pthread_mutex_lock(&one_session);
    if (JNI(session.vm, AttachCurrentThreadAsDaemon, (void **)&session.jni, &thread) == JNI_OK) {
        if ((session.tags = tags_create(session.vm)))
            serve(&session, socket);
        (*session.vm)->DetachCurrentThread(session.vm);
    }
    pthread_mutex_unlock(&one_session);
    close(socket);
    trims_finish(&session.trims);
    return NULL;
}

// `options` is the path of the inspector's socket. Gives 0 or an errno.
JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    (void)reserved;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!options || strlen(options) >= sizeof address.sun_path)
        return EINVAL;
    memcpy(address.sun_path, options, strlen(options) + 1);
    java_vm = vm;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    pthread_t thread = 0;
    int failure = connect(fd, (struct sockaddr *)&address, sizeof address) != 0
                      ? errno
                      : pthread_create(&thread, NULL, run, (void *)(intptr_t)fd);
    if (failure)
        close(fd);
    else
        pthread_detach(thread);
    return failure;
}
