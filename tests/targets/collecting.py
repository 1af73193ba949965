"""Forks with a heap of about 20 MiB. The child either collects, or writes with the collector off."""

import gc
import os
import sys

gc.disable()
kept = [[0] for _ in range(250_000)]
if os.fork():
    sys.exit(os.wait()[1])
print(os.getpid(), flush=True)
for order in sys.stdin:
    if order.strip() == "collect":
        gc.collect()
    else:
        for item in kept:
            item[0] = 1
    print("done", flush=True)
os._exit(0)
