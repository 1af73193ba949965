"""Litmus tests of the protocols in doc/ordering.md, against a model of Armv8's memory ordering.

Emulation never reorders, so the model tries every order that the architecture allows. A store reaches all other threads at
once. A thread's accesses go in any order, unless they are to one word, or an acquire, a release or a barrier says otherwise.
It ignores dependencies, which only allows more.
"""

import re
from typing import NamedTuple

import pytest
from harness import ROOT


class Access(NamedTuple):
    word: str | None  # None for a barrier
    into: str | None = None  # the register that gets the old value
    value: int | None = None  # that it stores
    order: str = "plain"  # or "acquire", "release", "full"


def order_in(path, pattern):
    """The order that the source gives a macro or a function."""
    body = re.search(pattern, (ROOT / path).read_text().replace("\\\n", ""), re.S)[1]
    names = {"FULL(": "full", "thread_fence": "full", "ACQ": "acquire", "RELEASE": "release"}
    return next((order for name, order in names.items() if name in body), "plain")


ORDERS = {**{name: order_in("src/agent/agent.h", rf"#define {name}\((.*?)\n") for name in ("LOAD", "STORE", "ADD", "SWAP_IF")},
          "announce": order_in("src/arch/aarch64/cpu.h", r"void cpu_announce\(void\)(.*?)}"),
          "sweep": order_in("src/trace/counters/sweep.c", r"&control->sweeps, 1\);(.*?)is_empty"),
          "region_read": order_in("src/trace/region_file.c", r"void region_read\((.*?)pread")}


def protocols(orders):
    """For each: its threads, the words that do not start at 0, and the outcome that must not happen."""
    def load(into, word):
        return Access(word, into, order=orders["LOAD"])

    def store(word, value):
        return Access(word, value=value, order=orders["STORE"])

    def swap(into, word, value, macro="SWAP_IF"):
        return Access(word, into, value, orders[macro])

    def barrier(name):
        return Access(None, order=orders[name])

    return {
        "a bank is read whole": (
            [[store("changes", 1), load("bank", "cut"), Access("counter", value=1), store("changes", 2)],
             [Access("cut", value=1, order="release"), barrier("region_read"), Access("changes", "seen"),
              barrier("region_read"), Access("counter", "count")]],
            {}, lambda bank, seen, count: bank == 0 and seen != 1 and count == 0),
        "a block is seen with its size": (
            [[Access("size", value=1), store("where", 1)], [load("where", "where"), Access("size", "size")]],
            {}, lambda where, size: where == 1 and size == 0),
        "a slot is read before it passes on": (
            [[Access("size", "size"), store("where", 0), store("tag", 0)], [swap("tag", "tag", 2), Access("size", value=2)]],
            {"tag": 1, "size": 1, "where": 1}, lambda size, tag: tag == 0 and size == 2),
        "a neighbour's block is not taken for one's own": (
            [[swap("claimed", "tag", 2), store("where", 2)], [load("where", "where"), load("tag", "tag")]],
            {"tag": 1}, lambda claimed, where, tag: where == 2 and tag == 1),
        "a sweep cuts no leaf that is being filled": (
            [[load("before", "sweeps"), load("doomed", "link"), swap("free", "tag", 1), load("after", "sweeps")],
             [Access("link", "link", 1, "release"), Access("sweeps", "sweeps", 1, "release"), barrier("sweep"),
              Access("tag", "filled")]],
            {}, lambda before, doomed, after, filled, **_: not doomed and before == after and not filled),
        "memory is not unmapped under a reader": (
            [[Access("reading", value=1), barrier("announce"), Access("known", "known"), Access("page", "page"),
              store("reading", 0)],
             [store("known", 0), swap("generation", "generation", 1, "ADD"), load("reading", "reading"), Access("page", value=0)]],
            {"known": 1, "page": 1}, lambda known, page, reading, **_: known and not reading and not page),
    }


def must_precede(first, second):
    return ((first.word and first.word == second.word) or first.order in ("acquire", "full")
            or second.order in ("release", "full") or (first.order, second.order) == ("release", "acquire"))


def outcomes(threads, memory, registers=()):
    if not any(threads):
        yield dict(registers)
    for which, thread in enumerate(threads):
        for at, access in enumerate(thread):
            if any(must_precede(earlier, access) for earlier in thread[:at]):
                continue
            rest = [*threads[:which], thread[:at] + thread[at + 1:], *threads[which + 1:]]
            read = [(access.into, memory.get(access.word, 0))] if access.into else []
            written = {} if access.value is None else {access.word: access.value}
            yield from outcomes(rest, memory | written, (*registers, *read))


def can_fail(name, orders):
    threads, memory, is_wrong = protocols(orders)[name]
    threads = [[access for access in thread if access.word or access.order != "plain"] for thread in threads]
    return any(is_wrong(**outcome) for outcome in outcomes(threads, memory))


@pytest.mark.parametrize("name", protocols(ORDERS))
def test_it_holds_with_the_orders_in_the_source_and_not_without(name):
    assert not can_fail(name, ORDERS)
    assert can_fail(name, dict.fromkeys(ORDERS, "plain"))


@pytest.mark.parametrize("weakened, name", [("announce", "memory is not unmapped under a reader"),
                                            ("region_read", "a bank is read whole"),
                                            ("sweep", "a sweep cuts no leaf that is being filled")])
def test_each_barrier_is_needed(weakened, name):
    assert can_fail(name, ORDERS | {weakened: "plain"})
