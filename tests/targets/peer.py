"""Makes one call on a connection whose other end does something unusual at the first line of input, and says how it ended."""

import ctypes
import os
import signal
import socket
import struct
import sys
import termios
import tty

SO_ZEROCOPY, MSG_ZEROCOPY = 60, 0x4000000
LARGE = 32 << 20


def connect(first, then):
    listener = socket.create_server(("127.0.0.1", 0))
    ours = socket.create_connection(listener.getsockname())
    theirs, _ = listener.accept()
    if os.fork() == 0:
        ours.close()
        theirs.send(first)
        sys.stdin.readline()
        then(theirs)
        sys.stdin.readline()
        os._exit(0)
    theirs.close()
    return ours


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()


def write():
    ours, data = connect(b"", reset), bytes(64 << 20)
    print("ready", flush=True)
    while True:
        os.write(ours.fileno(), data)


def receive():
    ours = connect(b"part", reset)
    print("ready", flush=True)
    while ours.recv(100, socket.MSG_WAITALL):
        pass
    return "end of file"


def low_water():
    ours = connect(bytes(50), lambda end: end.send(bytes(100)))
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 100)
    print("ready", flush=True)
    return len(ours.recv(1000))


def control_data():
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        theirs.send(b"first")
        sys.stdin.readline()
        socket.send_fds(theirs, [b"other"], [0])
        os._exit(0)
    print("ready", flush=True)
    data, control, _, _ = ours.recvmsg(10, 64, socket.MSG_WAITALL)
    return f"{len(data)} and {len(control)}"


def drain(end):
    while end.recv(1 << 20):
        pass


def zero_copy():
    ours = connect(b"", drain)
    ours.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
    print("ready", flush=True)
    return ours.send(bytes(LARGE), MSG_ZEROCOPY) == LARGE


def messages():
    ours, data = connect(b"", drain), ctypes.create_string_buffer(LARGE)
    buffer = (ctypes.c_size_t * 2)(ctypes.addressof(data), LARGE)
    message = (ctypes.c_size_t * 8)(0, 0, ctypes.addressof(buffer), 1)  # struct mmsghdr
    print("ready", flush=True)
    ctypes.CDLL(None).sendmmsg(ours.fileno(), message, 1, 0)
    return message[7] == LARGE


def timer():
    master, terminal = os.openpty()
    tty.setraw(terminal)
    modes = termios.tcgetattr(terminal)
    modes[6][termios.VMIN], modes[6][termios.VTIME] = 10, 250
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    os.write(master, b"abc")
    if os.fork() == 0:
        sys.stdin.readline()
        os.write(master, b"defghij")
        os._exit(0)
    print("ready", flush=True)
    return len(os.read(terminal, 100))


signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    print(globals()[sys.argv[1]](), flush=True)
except OSError as error:
    print(error.strerror, flush=True)
sys.stdin.read()
