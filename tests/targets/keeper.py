"""Keeps memory in each way that Python has. `drop NAME` lets one holder go, and answers with the bytes that this freed."""

import collections
import contextvars
import ctypes
import functools
import gc
import itertools
import os
import sys
import threading
import weakref
import zlib

from freed import freed_by

MB = 1 << 20
gc.collect()
gc.disable()


def load(mb=2):
    return [bytes(1000) for _ in range(mb * 1000)]


class Session:
    def __init__(self, number):
        self.number = number + 1000
        self.token = f"secret-value-{number}"


class Cart:
    cache = load()

    class Line:
        prices = [i + 0.5 for i in range(50_000)]


class Slotted:
    __slots__ = ("small", "rows", "__weakref__")


class Service:
    def __init__(self):
        self.name, self.pending = "service", load()


def memoize(function):
    results = {}

    @functools.wraps(function)
    def wrapper(key):
        return results.setdefault(key, function(key))
    return wrapper


@memoize
def render(key):
    return bytes(1000)


@functools.lru_cache(maxsize=10_000)
def price(key):
    return bytes(1000)


def remember(item, seen=[]):
    seen.append(item)


def produce():
    buffered = load()
    yield
    del buffered


def fail():
    local = load()
    raise ValueError(len(local))


def work(started, finish):
    batch = load()
    PER_THREAD.rows = load()
    started.set()
    finish.wait()
    del batch
    started.set()
    threading.Event().wait()


SESSIONS = {f"secret-key-{i}": Session(i) for i in range(20_000)}
SLOTTED, SERVICE, OPENED, PER_THREAD = Slotted(), Service(), Service(), threading.local()
SLOTTED.rows = load()
vars(OPENED)["secret key"] = None  # from now on it has a real dict
for i in range(2000):
    render(i), price(i), remember(bytes(1000))
STREAM = produce()
next(STREAM)
try:
    fail()
except ValueError as error:
    LAST_ERROR = error
COMPRESSORS = [zlib.compressobj() for _ in range(10)]
FIRST = load()
SECOND = list(FIRST)

# None of these is a second holder of SERVICE or its list.
WEAK, PROXY, BY_ID = weakref.ref(SERVICE), weakref.proxy(SERVICE), {id(SERVICE.pending): None}
DRAINED = collections.deque([SERVICE.pending, None])
DRAINED.popleft()
GROWN = {SERVICE}
GROWN.update(range(100))
GROWN.remove(SERVICE)
ENDED = (None for _ in [SERVICE.pending])
list(ENDED)
CURRENT = contextvars.ContextVar("current")
contextvars.Context().run(lambda: (CURRENT.set(SERVICE.pending), CURRENT.get()))

STARTED, FINISH = threading.Event(), threading.Event()
threading.Thread(target=work, name="worker-3", args=(STARTED, FINISH), daemon=True).start()
STARTED.wait()


def finish_work():
    STARTED.clear()
    FINISH.set()
    STARTED.wait()


LET_GO = {
    "SESSIONS": lambda: SESSIONS.clear(),
    "Cart.cache": lambda: Cart.cache.clear(),
    "Cart.Line.prices": lambda: Cart.Line.prices.clear(),
    "SLOTTED.rows": lambda: SLOTTED.rows.clear(),
    "SERVICE.pending": lambda: SERVICE.pending.clear(),
    "OPENED.pending": lambda: OPENED.pending.clear(),
    "render.results": lambda: globals().pop("render"),
    "price": lambda: price.cache_clear(),
    "remember.__defaults__": lambda: remember.__defaults__[0].clear(),
    "STREAM": lambda: STREAM.close(),
    "LAST_ERROR": lambda: globals().pop("LAST_ERROR"),
    "COMPRESSORS": lambda: COMPRESSORS.clear(),
    "FIRST": lambda: (FIRST.clear(), SECOND.clear()),
    "work": finish_work,
    "PER_THREAD": lambda: globals().pop("PER_THREAD"),
}


def drop(name):
    return freed_by(LET_GO[name])


def lose():
    """A cycle that awaits the collector, and what an extension forgot to release."""
    cycle = load(3)
    cycle.append(cycle)
    for forgotten in [*(bytearray(2000) for _ in range(1000)), *(complex(i) for i in range(50_000)), {1: load(4)}]:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(forgotten))


def lose_recycled():
    """Lists and dicts that come from the free lists, which keep their addresses."""
    for kind in (list, dict):
        spare = [kind() for _ in range(200)]
        del spare
    for _ in range(40):
        for forgotten in ([bytes(50_000)], {1: bytes(50_000)}):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(forgotten))


def note_address(size=5_000_000):
    """C memory has the address of an object that an extension forgot to release, and no reference to it."""
    global ADDRESSES
    forgotten = [bytes(int(size))]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(forgotten))
    ADDRESSES = (ctypes.c_void_p * 1000)(id(forgotten))


def note_block():
    global NUMBERS
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_uint64
    NUMBERS = (ctypes.c_uint64 * 1000)(malloc(4_000_000))


class Users(dict):
    def __init__(self):
        self.__dict__ = self


def keep_secrets():
    global USERS
    USERS = Users()
    for number in range(2):
        setattr(USERS, f"secret_{number}", "secret" * (1_000_000 + number))


def grow(count):
    SESSIONS.update((i, Session(i)) for i in range(int(count)))  # @grow


def collect():
    return gc.collect()


def fork():
    """The child waits for its parent's end."""
    ended, held = os.pipe()
    child = os.fork()
    if not child:
        os.close(held)
        os.read(ended, 1)
        os._exit(0)
    return child


def churn():
    def replace():
        recent = collections.deque(maxlen=5000)
        for i in itertools.count():
            recent.append({"session": Session(i), "text": "x" * (i % 2000)})
    threading.Thread(target=replace, daemon=True).start()


def hide():
    """Memory of malloc's that no object leads to."""
    malloc = ctypes.CDLL(None).malloc
    for _ in range(1000):
        malloc(50_000)


def identify(expression):
    value = eval(expression)
    return f"{id(value)} {sys.getsizeof(value)}"


print("ready", flush=True)
while line := sys.stdin.readline():
    command, *words = line.split()
    print(globals()[command](*words), flush=True)
