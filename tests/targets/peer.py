"""Makes one call on a connection whose other end does something unusual at the first line of input, and says how it ended."""

import os
import signal
import socket
import struct
import sys
import termios
import tty


def connect(first, then):
    listener = socket.create_server(("127.0.0.1", 0))
    ours = socket.create_connection(listener.getsockname())
    theirs, _ = listener.accept()
    if os.fork() == 0:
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
    ours = connect(bytes(50), lambda end: end.send(bytes(50)))
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 100)
    print("ready", flush=True)
    return len(ours.recv(1000))


def timer():
    master, terminal = os.openpty()
    tty.setraw(terminal)
    modes = termios.tcgetattr(terminal)
    modes[6][termios.VMIN], modes[6][termios.VTIME] = 10, 50
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    os.write(master, b"abc")
    print("ready", flush=True)
    return len(os.read(terminal, 100))


signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    print(globals()[sys.argv[1]](), flush=True)
except OSError as error:
    print(error.strerror, flush=True)
sys.stdin.read()
