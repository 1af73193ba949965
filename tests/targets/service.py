"""service.py RATE WORD...: serves RATE requests a second, by the clock. The line `collect` forces a collection.

With `cycles` each request leaves a cycle of 16,000 bytes, with `leak` it loses 4,000 bytes, with `sessions` it keeps a
cycle for 300 requests, and with `cache` it replaces the oldest of 2,000 entries. With `promoted` it keeps a cycle just until
that has outlived a young collection. With `often` young collections are frequent, and older ones never come unasked."""

import collections
import gc
import select
import sys
import time

rate, words = int(sys.argv[1]), sys.argv[2:]
lost = []
promoted = collections.deque(maxlen=25)
sessions = collections.deque(maxlen=300)
cache = collections.deque((bytes(500) for _ in range(2000)), maxlen=2000)


def cycle():
    node = [bytearray(16_000)]  # @garbage
    node.append(node)
    return node


def serve():
    if "cycles" in words:
        cycle()
    if "sessions" in words:
        sessions.append(cycle())
    if "promoted" in words:
        node = [bytearray(4_000)]  # @promoted
        node.append(node)
        promoted.append(node)
    if "cache" in words:
        cache.append(bytes(500))  # @cache
    if "leak" in words:
        lost.append(b"y" * (4_000 + len(words)))  # @leak


gc.collect()
if "rarely" in words:
    gc.set_threshold(10**6)
if "often" in words:
    gc.set_threshold(20, 10**6)
print("ready", flush=True)
began, served = time.monotonic(), 0
while True:
    if select.select([sys.stdin], [], [], 0.01)[0]:
        if not sys.stdin.readline():
            break
        gc.collect()
        print("done", flush=True)
    while served < (time.monotonic() - began) * rate:
        serve()
        served += 1
