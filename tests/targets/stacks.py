"""Threads that wait in known places. Each line of input is answered with the stacks that Python itself sees."""

import json
import os
import sys
import threading

never = threading.Lock()
never.acquire()


class Worker:
    def wait(self):
        never.acquire()


def recurse(depth):
    if depth:
        return recurse(depth - 1)
    return Worker().wait()


def générateur():
    yield 1
    yield never.acquire()


def through_native_code():
    return sorted(générateur(),
                  key=abs)


async def coroutine():
    Worker().wait()


def far_lines():
    source = "def far():\n" + "    a = 1\n" * 200 + "\n" * 700 + "    x = [\n" + "a,\n" * 300 + "never.acquire()]\nfar()"
    exec(compile(source, "generated.py", "exec"), {"never": never})


def spin():
    while True:
        leaf()


def leaf():
    return [0] * 10


def stack_of(frame):
    while frame:
        code = frame.f_code
        yield [getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno]
        frame = frame.f_back


def start(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def serve():
    print("ready", flush=True)
    for line in sys.stdin:  # @reading
        if line == "spin\n":
            print(start(spin).native_id, flush=True)
        elif line == "fork\n":
            if not os.fork():
                print(os.getpid(), flush=True)
                os.read(0, 1)  # @forked
                os._exit(0)
            os.wait()
        else:
            frames = sys._current_frames()
            print(json.dumps({one.native_id: list(stack_of(frames[one.ident])) for one in threads}), flush=True)


threads = [start(recurse, 300), start(through_native_code), start(coroutine().send, None), start(far_lines)]
serve()  # @serving
