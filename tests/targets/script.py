"""Runs each line of its input as a command. script.rb and script.pl have the same ones."""

import collections
import ctypes
import gc
import marshal
import os
import select
import sys
import threading
import time
import tracemalloc

ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # PR_SET_PTRACER, to anyone
if sys.version_info < (3, 11):  # its threads may end in pthread_exit(), which would load this after a test's first look
    ctypes.CDLL("libgcc_s.so.1")
kept, workers = [], []


class Slotted:
    __slots__ = ("payload",)

    class Inner:
        pass


def churn(size):
    return len({str(i): "c" * (size + i) for i in range(5)})


def keep(size):
    kept.append("k" * size)  # @large


def leak(count=200):
    for i in range(count):
        churn(30000)
        keep(20000 + i % 2)  # @caller
        kept.append("s" * (5000 + i % 2))  # @small


def tiny(count=50000):
    room = [None] * count
    for i in range(count):
        room[i] = b"t" * (100 + i % 1)  # @tiny
    kept.append(room)


def drop():
    kept.clear()
    gc.collect()


def thread(size=300000):
    worker = threading.Thread(target=lambda: kept.append("t" * size))  # @thread
    worker.start()
    worker.join()


def fiber(size=300000):
    def generate():
        yield
        yield "f" * size  # @fiber
    kept.extend(generate())


def evaluate():
    for i in range(20):
        exec(compile("\n" * i + "kept.append('e' * size)", f"made-é{i % 2}", "exec"), {"kept": kept, "size": 300000})
        gc.collect()


def twins():
    for file in [*(f"one-of-many-files-with-the-same-text-{i}" for i in range(10, 30)), *"abcdefghij"]:
        code = compile("kept.append('e' * size)", file, "exec")
        exec(code, {"kept": kept, "size": 300000})
        del code  # the next one takes its address


def variants():
    """Their tables of lines have one size, and differ only near the end."""
    for i in range(3, 23):
        code = compile("size += 1\n" * 20 + "\n" * i + "kept.append('e' * size)", "variant", "exec")
        exec(code, {"kept": kept, "size": 300000})
        del code


def reloaded():
    """The same, as from a .pyc file: their tables have no hash."""
    for i in range(3, 23):
        source = "size += 1\n" * 20 + "\n" * i + "kept.append('e' * size)\n" + "size += 1\n" * 20
        code = marshal.loads(marshal.dumps(compile(source, "variant", "exec")))
        exec(code, {"kept": kept, "size": 300000})
        del code


def long_names():
    for letter in "aé€𝄞":
        exec(compile("kept.append('e' * size)", letter * 700 + ".py", "exec"), {"kept": kept, "size": 300000})


def fork():
    child = os.fork()
    if not child:
        leak()
        print(os.getpid(), flush=True)
        sys.stdin.readline()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def descend(depth):
    return descend(depth - 1) + 1 if depth else churn(600) - 5


def work():
    while True:
        assert descend(300) == 300 and eval("churn(1000)") == 5
        assert sum(len("g" * n) for n in range(1000)) == 499500
        helper = threading.Thread(target=churn, args=(100000,))
        helper.start()
        helper.join()


def busy():
    workers.extend(threading.Thread(target=work, daemon=True) for _ in range(2))
    for worker in workers:
        worker.start()


def turnover():
    """Keeps replacing what it holds with objects of other kinds, so that its pools change hands."""
    makers = [lambda i: (i, str(i)), lambda i: {str(i): [i]}, float, lambda i: "x" * (i % 400), lambda i: i << i % 200]

    def replace():
        held = collections.deque(maxlen=12)
        for count in range(1 << 62):
            held.append([makers[count % len(makers)](i) for i in range(count * 7919 % 20000)])

    workers.append(threading.Thread(target=replace, daemon=True))
    workers[-1].start()


def check():
    assert all(worker.is_alive() for worker in workers)


def hold(end):
    local = range(end)
    yield sys.getsizeof(local)


def objects():
    """Answers with what the new objects of each type take."""
    slotted = [Slotted() for _ in range(3000)]
    for i, one in enumerate(slotted):
        one.payload = bytes(100 + i)
    inner = [Slotted.Inner() for _ in range(2000)]
    for i, one in enumerate(inner):
        one.text = "€" * (i + 2)
    untracked = {i: bytearray(i) for i in range(1000)}
    queue = collections.deque(complex(i) for i in range(4000))
    suspended = [hold(i) for i in range(1500)]
    held_bytes = sum(map(next, suspended))
    kept.extend([slotted, inner, untracked, queue, suspended])
    made = {"__main__.Slotted": slotted, "bytes": [one.payload for one in slotted], "str": [one.text for one in inner],
            "bytearray": untracked.values(), "complex": queue, "generator": suspended}
    figures = [f"{name}={len(group)},{sum(map(sys.getsizeof, group))}" for name, group in made.items()]
    return " ".join([*figures, f"range={len(suspended)},{held_bytes}"])


def stale():
    """Keeps pointers into a class's own tuple and descriptor, as a frame that has returned can."""
    inside = [id(Slotted.__mro__) + 16, id(Slotted.payload) + 8]
    kept.extend(ctypes.c_void_p(address) for address in inside)


def queues():
    """The start of a block, a link and a class, looks like an object."""
    kept.extend(collections.deque(Slotted if i % 2 else complex(i) for i in range(1300)) for _ in range(100))


def popular():
    """Gives two objects counts that are the address of None, if that is low enough."""
    count = min(id(None), 1 << 24)
    kept.extend([one] * count for one in (bytearray(50_000_000), Slotted()))


def idle():
    """Blocks until the next line comes, holding an object in a local alone."""
    local = bytearray(7_000_000)
    print("idle", flush=True)
    assert select.select([sys.stdin], [], [], 1000)[0]
    return sys.stdin.readline().strip() if local else None


def trace():
    tracemalloc.start()


def untrace():
    tracemalloc.stop()


def timed():
    began = time.process_time()
    for i in range(30000):
        record = {"id": i, "name": f"user-{i}", "tags": [str(n) for n in range(i % 8)], "body": "x" * (i % 2000)}
        words = ",".join(record["tags"]).upper().split(",")
        kept.append((record, words))
        if len(kept) > 1000:
            kept.clear()
    return time.process_time() - began


print("ready", flush=True)
while line := sys.stdin.readline():
    print(globals()[line.strip()]() or "ok", flush=True)
