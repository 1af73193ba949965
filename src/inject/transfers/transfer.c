// The calls here are those whose loops in the kernel test signal_pending(), or wait interruptibly, after they
// have made progress: pipe_write, the stream sockets, n_tty, drivers/char/{mem,random}.c, fs/splice.c,
// do_recvmmsg, __sys_sendmmsg, read_events and io_cqring_wait. Regular files heed fatal signals alone.
#include "inject/transfers/transfer.h"

#include "proc/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <string.h>

#define COUNT_MAX 0x7ffff000UL // the kernel's MAX_RW_COUNT

enum action {
    ACTION_READ,
    ACTION_WRITE,
    ACTION_COPY, // between two descriptors
    ACTION_FILL, // with random bytes
    ACTION_AIO_WAIT,
    ACTION_RING_WAIT,
};

enum shape {
    SHAPE_FLAT,     // a buffer and a count, or only a count
    SHAPE_VECTOR,   // struct iovec[]
    SHAPE_MESSAGE,  // struct msghdr
    SHAPE_MESSAGES, // struct mmsghdr[]
};

// Arguments are counted from 1; 0 is none.
static const struct call_form {
    long number;
    enum action action;
    enum shape shape;
    uint8_t fd, buffer, count, message_flags, file_flags;
} forms[] = {
    {SYS_read, ACTION_READ, .fd = 1, .buffer = 2, .count = 3},
    {SYS_pread64, ACTION_READ, .fd = 1, .buffer = 2, .count = 3},
    {SYS_recvfrom, ACTION_READ, .fd = 1, .buffer = 2, .count = 3, .message_flags = 4},
    {SYS_readv, ACTION_READ, SHAPE_VECTOR, .fd = 1},
    {SYS_preadv, ACTION_READ, SHAPE_VECTOR, .fd = 1},
    {SYS_preadv2, ACTION_READ, SHAPE_VECTOR, .fd = 1, .file_flags = 6},
    {SYS_recvmsg, ACTION_READ, SHAPE_MESSAGE, .fd = 1, .message_flags = 3},
    {SYS_recvmmsg, ACTION_READ, SHAPE_MESSAGES, .fd = 1, .buffer = 2, .count = 3, .message_flags = 4},
    {SYS_write, ACTION_WRITE, .fd = 1, .buffer = 2, .count = 3},
    {SYS_pwrite64, ACTION_WRITE, .fd = 1, .buffer = 2, .count = 3},
    {SYS_sendto, ACTION_WRITE, .fd = 1, .buffer = 2, .count = 3, .message_flags = 4},
    {SYS_writev, ACTION_WRITE, SHAPE_VECTOR, .fd = 1},
    {SYS_pwritev, ACTION_WRITE, SHAPE_VECTOR, .fd = 1},
    {SYS_pwritev2, ACTION_WRITE, SHAPE_VECTOR, .fd = 1, .file_flags = 6},
    {SYS_sendmsg, ACTION_WRITE, SHAPE_MESSAGE, .fd = 1, .message_flags = 3},
    {SYS_sendmmsg, ACTION_WRITE, SHAPE_MESSAGES, .fd = 1, .buffer = 2, .count = 3, .message_flags = 4},
    {SYS_sendfile, ACTION_COPY, .fd = 1, .count = 4},
    {SYS_splice, ACTION_COPY, .fd = 3, .count = 5},
    {SYS_copy_file_range, ACTION_COPY, .fd = 3, .count = 5},
    {SYS_getrandom, ACTION_FILL, .buffer = 1, .count = 2},
    {SYS_io_getevents, ACTION_AIO_WAIT, .buffer = 4, .count = 3},
    {SYS_io_pgetevents, ACTION_AIO_WAIT, .buffer = 4, .count = 3},
    {SYS_io_uring_enter, ACTION_RING_WAIT, .fd = 1},
};

static const struct call_form *form_of(long number)
{
    for (const struct call_form *form = forms; form < forms + COUNT_OF(forms); form++)
        if (form->number == number)
            return form;
    return NULL;
}

bool transfer_can_be_cut(long number)
{
    return form_of(number) != NULL;
}

size_t transfer_rest_bytes(long number)
{
    return form_of(number)->shape == SHAPE_FLAT ? offsetof(struct transfer_rest, steps[2])
                                                : sizeof(struct transfer_rest);
}

static uint64_t argument(const struct transfer *transfer, unsigned number)
{
    return number ? transfer->call.args[number - 1] : 0;
}

static uint64_t bytes_read_waits_for(const struct descriptor *file, uint64_t flags, uint64_t asked)
{
    if (file->kind == DESCRIPTOR_SOCKET && flags & MSG_WAITALL)
        return descriptor_socket_type(file) == SOCK_STREAM ? asked : 0;
    uint64_t low_water = descriptor_low_water(file).bytes;
    return MIN(asked, low_water);
}

// A datagram, and a small write to a pipe, is sent whole or not at all.
static bool is_atomic(const struct descriptor *file, const struct call_form *form, uint64_t asked)
{
    if (file->kind == DESCRIPTOR_PIPE)
        return asked <= PIPE_BUF;
    int type = file->kind == DESCRIPTOR_SOCKET ? descriptor_socket_type(file) : 0;
    return form->shape != SHAPE_MESSAGES && type && type != SOCK_STREAM;
}

// The count that the call would have reached with no stop, as far as that is certain.
static uint64_t count_due(const struct transfer *transfer, const struct call_form *form, uint64_t asked)
{
    struct descriptor file;
    uint64_t flags = argument(transfer, form->message_flags);
    asked = MIN(asked, COUNT_MAX);
    if (!form->fd)
        return asked;
    if (asked <= transfer->done ||
        !descriptor_read(&file, transfer->process, transfer->tid, (int)argument(transfer, form->fd)))
        return 0;
    if (file.kind == DESCRIPTOR_GENERATOR || (file.kind == DESCRIPTOR_REGULAR && form->action == ACTION_COPY))
        return asked;
    if (file.nonblocking || flags & (MSG_DONTWAIT | MSG_OOB | MSG_WAITFORONE) ||
        argument(transfer, form->file_flags) & RWF_NOWAIT)
        return 0;
    if (form->action == ACTION_READ && form->shape != SHAPE_MESSAGES)
        return bytes_read_waits_for(&file, flags, asked);
    // A copy into a pipe ends when that is full, stop or no stop.
    bool waits = file.kind == DESCRIPTOR_SOCKET || file.kind == DESCRIPTOR_TERMINAL ||
                 (file.kind == DESCRIPTOR_PIPE && form->action == ACTION_WRITE);
    return waits && !is_atomic(&file, form, asked) ? asked : 0;
}

static bool last_message_is_whole(const struct transfer *transfer)
{
    struct mmsghdr last;
    struct iovec buffers[IOV_MAX];
    if (!memory_read(transfer->memory, transfer->call.args[1] + (transfer->done - 1) * sizeof last, &last,
                     sizeof last) ||
        last.msg_hdr.msg_iovlen > IOV_MAX ||
        !memory_read(transfer->memory, (uint64_t)last.msg_hdr.msg_iov, buffers,
                     last.msg_hdr.msg_iovlen * sizeof *buffers))
        return false;
    uint64_t size = 0;
    for (size_t i = 0; i < last.msg_hdr.msg_iovlen; i++)
        size += buffers[i].iov_len;
    return last.msg_len == size;
}

static bool find_flat_rest(const struct transfer *transfer, const struct call_form *form,
                           struct transfer_step *step)
{
    uint64_t asked = argument(transfer, form->count), done = transfer->done, unit = 1;
    if (form->shape == SHAPE_MESSAGES) {
        asked = MIN((uint32_t)asked, IOV_MAX);
        unit = sizeof(struct mmsghdr);
    } else if (form->action == ACTION_AIO_WAIT) { // its second argument is the fewest events to wait for
        if (done >= step->args[1])
            return false;
        step->args[1] -= done;
        unit = sizeof(struct io_event);
    }
    uint64_t due = count_due(transfer, form, asked);
    if (due <= done)
        return false;
    step->args[form->count - 1] = due - done;
    if (form->buffer)
        step->args[form->buffer - 1] += done * unit;
    if (form->number == SYS_splice) // it also ends when its pipe is empty, and must not wait for more
        step->args[5] |= SPLICE_F_NONBLOCK;
    return true;
}

// Has step `index` move `count` buffers, whose array is at `array` in the target.
static void set_buffers(const struct call_form *form, uint64_t address, struct transfer_rest *rest,
                        size_t index, uint64_t array, uint64_t count)
{
    uint64_t *args = rest->steps[index].args;
    if (form->shape == SHAPE_VECTOR) {
        args[1] = array;
        args[2] = count;
        return;
    }
    // The address and the control data went with the first bytes.
    rest->messages[index] = (struct msghdr){.msg_iov = (struct iovec *)array, .msg_iovlen = count};
    args[1] = address + offsetof(struct transfer_rest, messages) + index * sizeof(struct msghdr);
}

// The first step finishes any buffer that was cut, and the second takes the others from the caller's array.
static bool find_vector_rest(struct transfer *transfer, const struct call_form *form, uint64_t address,
                             struct transfer_rest *rest)
{
    const uint64_t *args = transfer->call.args;
    struct msghdr message = {.msg_iov = (struct iovec *)args[1], .msg_iovlen = (uint32_t)args[2]};
    struct iovec buffers[IOV_MAX];
    if ((form->shape == SHAPE_MESSAGE && !memory_read(transfer->memory, args[1], &message, sizeof message)) ||
        message.msg_iovlen > IOV_MAX ||
        !memory_read(transfer->memory, (uint64_t)message.msg_iov, buffers,
                     message.msg_iovlen * sizeof *buffers))
        return false;
    // The kernel has overwritten the buffer's length with the part that it used.
    if (form->action == ACTION_READ && message.msg_control)
        transfer->obstacle = "it also receives control data";
    uint64_t asked = 0, skip = transfer->done;
    for (size_t i = 0; i < message.msg_iovlen; i++)
        asked += MIN(buffers[i].iov_len, COUNT_MAX);
    uint64_t due = count_due(transfer, form, asked);
    if (due <= transfer->done)
        return false;
    size_t cut = 0;
    for (; skip >= buffers[cut].iov_len; cut++)
        skip -= buffers[cut].iov_len;
    if (!skip && due == asked) {
        set_buffers(form, address, rest, 0, (uint64_t)(message.msg_iov + cut), message.msg_iovlen - cut);
        return true;
    }
    rest->buffer = (struct iovec){.iov_base = (char *)buffers[cut].iov_base + skip,
                                  .iov_len = MIN(buffers[cut].iov_len - skip, due - transfer->done)};
    set_buffers(form, address, rest, 0, address + offsetof(struct transfer_rest, buffer), 1);
    set_buffers(form, address, rest, 1, (uint64_t)(message.msg_iov + cut + 1), message.msg_iovlen - cut - 1);
    if (transfer->done + rest->buffer.iov_len < due)
        rest->steps[0].full_count = rest->buffer.iov_len;
    return true;
}

// io_uring_enter returns the number submitted, whether or not its wait was cut short. Repeating a wait that
// was complete returns at once.
static bool find_ring_wait(const struct transfer *transfer, struct transfer_step *step)
{
    uint32_t to_submit = (uint32_t)step->args[1], to_complete = (uint32_t)step->args[2];
    step->args[1] = 0;
    return step->args[3] & IORING_ENTER_GETEVENTS && transfer->done == to_submit &&
           to_complete > (to_submit ? 0 : 1);
}

// On a stream, sendmmsg may have sent part of a message, and a second call cannot add the rest to its
// `msg_len`.
static bool splits_message(const struct transfer *transfer, const struct descriptor *file)
{
    if (transfer->call.number != SYS_sendmmsg || file->nonblocking || transfer->call.args[3] & MSG_DONTWAIT)
        return false;
    return transfer->blocked ? descriptor_socket_type(file) == SOCK_STREAM : !last_message_is_whole(transfer);
}

static const char *obstacle_in(const struct transfer *transfer, const struct call_form *form,
                               const struct descriptor *file)
{
    if (form->action != ACTION_READ) // the sender counts its calls, to match their completions
        return argument(transfer, form->message_flags) & MSG_ZEROCOPY ? "it uses MSG_ZEROCOPY" : NULL;
    struct low_water low_water = descriptor_low_water(file);
    if (low_water.timed) // a second read would wait for its first byte without a timer
        return "its terminal has VTIME set";
    // TCP wakes a reader when its unread bytes reach the mark, and the stop has made the call read some.
    return file->kind == DESCRIPTOR_SOCKET && low_water.bytes > 1 && !descriptor_is_local(file)
               ? "its connection has SO_RCVLOWAT set"
               : NULL;
}

// On a socket, only a call that has sent nothing raises SIGPIPE. So the rest must ask for none.
static void avoid_sigpipe(const struct call_form *form, uint64_t address, struct transfer_rest *rest)
{
    for (size_t i = 0; i < COUNT_OF(rest->messages); i++) {
        struct transfer_step *step = &rest->steps[i];
        uint64_t *args = step->args;
        if (form->shape == SHAPE_FLAT) {
            *step = (struct transfer_step){SYS_sendto, {args[0], args[1], args[2], MSG_NOSIGNAL}, 0};
            return;
        }
        set_buffers(form_of(SYS_sendmsg), address, rest, i, args[1], args[2]);
        *step = (struct transfer_step){SYS_sendmsg, {args[0], args[1], MSG_NOSIGNAL}, step->full_count};
    }
}

// A signal handler ends a call that has made progress. One that has made none is restarted under SA_RESTART.
// So the rest waits in ppoll, which is never restarted, wherever that waits for just what the call would
// have.
static bool can_poll(const struct transfer *transfer, const struct call_form *form,
                     const struct descriptor *file)
{
    struct process_stat stat;
    bool reads = form->action == ACTION_READ;
    // ppoll does not hold on to the file, so another thread could close it meanwhile.
    if (!process_has_signal_handlers(transfer->process) || !process_stat(transfer->process, &stat) ||
        stat.threads > 1)
        return false;
    if (form->action == ACTION_COPY &&
        !transfer->was_asleep) // it may have room, though less than ppoll wants
        return false;
    if (file->kind != DESCRIPTOR_SOCKET) // on a terminal, ppoll waits for all of VMIN
        return file->kind == DESCRIPTOR_PIPE || (file->kind == DESCRIPTOR_TERMINAL && !reads);
    // It does not see a full Unix socket being shut for writing. A call with a timeout is not restarted.
    return (reads || !descriptor_is_local(file)) &&
           descriptor_waits_forever(file, reads ? SO_RCVTIMEO : SO_SNDTIMEO);
}

// Once a socket has taken the first step, it may have room for the second, though less than ppoll wants.
static void add_polls(const struct call_form *form, const struct descriptor *file, uint64_t address,
                      struct transfer_rest *rest)
{
    const struct transfer_step first = rest->steps[0], second = rest->steps[1];
    const struct transfer_step poll = {SYS_ppoll, {address + offsetof(struct transfer_rest, awaited), 1}, 1};
    struct transfer_step *step = rest->steps;
    rest->awaited =
        (struct pollfd){.fd = file->number, .events = form->action == ACTION_READ ? POLLIN : POLLOUT};
    *step++ = poll;
    *step++ = first;
    if (form->action == ACTION_READ || file->kind == DESCRIPTOR_PIPE)
        *step++ = poll;
    *step = second;
}

static bool find_rest_on_descriptor(struct transfer *transfer, const struct call_form *form, uint64_t address,
                                    struct transfer_rest *rest)
{
    struct descriptor file = {0};
    bool is_cut = form->shape == SHAPE_VECTOR || form->shape == SHAPE_MESSAGE
                      ? find_vector_rest(transfer, form, address, rest)
                      : find_flat_rest(transfer, form, rest->steps);
    if (!form->fd || (!is_cut && form->number != SYS_sendmmsg) ||
        !descriptor_read(&file, transfer->process, transfer->tid, (int)argument(transfer, form->fd)))
        return is_cut;
    if (file.kind == DESCRIPTOR_SOCKET && form->shape != SHAPE_MESSAGES)
        rest->highest_error = -ENETDOWN; // the lowest of the network's error numbers
    if (splits_message(transfer, &file)) {
        transfer->obstacle = "it may be in the middle of a message";
        return true;
    }
    transfer->obstacle = transfer->obstacle ?: obstacle_in(transfer, form, &file);
    if (!is_cut || transfer->blocked || transfer->same_call_only)
        return is_cut;
    if (file.kind == DESCRIPTOR_SOCKET && form->action == ACTION_WRITE && !form->message_flags)
        avoid_sigpipe(form, address, rest);
    if (can_poll(transfer, form, &file))
        add_polls(form, &file, address, rest);
    return true;
}

bool transfer_find_rest(struct transfer *transfer, uint64_t address, struct transfer_rest *rest)
{
    const struct call_form *form = form_of(transfer->call.number);
    *rest = (struct transfer_rest){.highest_error = INT64_MIN, .steps[0].number = (uint64_t)form->number};
    memcpy(rest->steps[0].args, transfer->call.args, sizeof transfer->call.args);
    if (form->action == ACTION_WRITE && form->message_flags) // nor would the original have raised SIGPIPE
        rest->steps[0].args[form->message_flags - 1] |= MSG_NOSIGNAL;
    rest->steps[1] = rest->steps[0];
    if (transfer->blocked)
        transfer->done = form->action == ACTION_RING_WAIT ? (uint32_t)transfer->call.args[1] : 1;
    if (form->action == ACTION_RING_WAIT)
        return find_ring_wait(transfer, rest->steps);
    return transfer->done && !(argument(transfer, form->message_flags) & MSG_PEEK) &&
           find_rest_on_descriptor(transfer, form, address, rest);
}
