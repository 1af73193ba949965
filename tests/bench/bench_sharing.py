"""The cost of an exact comparison, beside pmap; of an empty reservation; and of following copies."""

import subprocess

from harness import need
from measure import median, result, seconds
from pages import Forked, frames_are_shown, inspect


def run(lab):
    family = Forked(lab, fork=False)
    family.ask("fill 952")  # 1 GiB with the rest
    family.ask("fork")
    inspector = inspect(lab, family.child)

    def sharing_ms():
        return 1000 * median(lambda: seconds(lambda: inspector.rows("sharing")), 9)
    ours = sharing_ms()
    pmap = [need("pmap"), "-X", str(family.pid), str(family.child)]
    theirs = 1000 * median(lambda: seconds(lambda: subprocess.run(pmap, check=True, stdout=subprocess.DEVNULL)), 9)
    kind = "exact sharing" if frames_are_shown() else "private against shared (run as root for the exact one)"
    result(f"{kind}, two processes of 1 GiB", f"{ours:.1f} ms, pmap -X {theirs:.1f} ms; ms per resident GiB",
           ours / 2, max(50, 2 * theirs / 2))
    family.ask("reserve")
    family.ask("child reserve")
    result("a 1 TiB reservation in each", "ms added", sharing_ms() - ours, 50)

    def copy_us(follow):
        target = Forked(lab)
        if follow:
            inspect(lab, target.child).rows("cow start")
        return 1e6 * seconds(lambda: target.ask("child sixteen 0 64")) / 16384
    plain, followed = median(lambda: copy_us(False), 3), median(lambda: copy_us(True), 3)
    result("a page copied on write", f"{plain:.1f} us, under `cow` {followed:.1f} us")
