"""Several allocators in one process, whose blocks point to each other's."""

import cores
import pytest
from cores import figures

LINKS, LENGTH = 1200, 12
ALLOCATORS = {
    "glibc": "libc.so.6:__libc_malloc:__libc_free",
    "jemalloc": "libjemalloc.so.2:mallocx:dallocx",
    "tcmalloc": "libtcmalloc_minimal.so.4:tc_malloc:tc_free",
    "mimalloc": "libmimalloc.so.2:mi_malloc:mi_free",
}
SPARE_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


def links(rows, key):
    return sum(row[key] for row in rows if row["type"] == "Link")


# The first serves malloc().
@pytest.mark.parametrize("names", ["glibc jemalloc tcmalloc mimalloc", *(
    pytest.param(names, marks=pytest.mark.stress) for names in (
        "jemalloc glibc", "tcmalloc glibc", "mimalloc glibc", "glibc tcmalloc", "tcmalloc jemalloc mimalloc",
        "jemalloc tcmalloc", "mimalloc jemalloc"))])
def test_every_report_covers_every_heap_and_a_core_agrees(lab, names):
    chosen = [ALLOCATORS[name] for name in names.split()]
    target = lab.target("mixed", *chosen, env={**SPARE_TLS, "LD_PRELOAD": chosen[0].split(":")[0]})
    live = lab.attach(target, "--no-inject", "--max-pause", "none")
    found = figures(live, ["heap all", "heap sizes all", "types all", "leaks all", "heap pinned all", "holders all"])
    assert links(found["types all"], "live_count") == LINKS and not links(found["leaks all"], "lost_blocks")
    blocks = sum(row["live_count"] for row in found["types all"])
    for report in ("heap all", "heap sizes all"):
        assert sum(row["used_blocks"] for row in found[report]) == blocks
    for name in names.replace("glibc", "main").split():
        assert sum(row["used_blocks"] for row in found["heap all"] if name in row["arena"]) >= LINKS / len(chosen)
    assert links(found["heap pinned all"], "live_blocks") == LINKS
    (free,) = [row for row in live.rows("rss") if row["part"] == "malloc free"]
    assert 0.9 * 40 * 120 * LINKS < links(found["heap pinned all"], "pinned_bytes") + free["trimmable_bytes"] <= free["bytes"]
    assert sum(row["retained_count"] for row in found["holders all"] if row["holder"].startswith("chains")) == LINKS

    ids = [int(row["id"], 16) for row in live.rows("instances Link all")]
    uses = {row["use"] for row in live.rows("maps all")
            if any(int(row["start"], 16) <= id < int(row["end"], 16) for id in ids)}
    assert all("arena" in (use or "") for use in uses), uses

    target.ask("lose")
    cores.wait_until_asleep(target)
    reports = ["heap all", "heap sizes all", "types all", "leaks all"]
    expected, held = figures(live, reports), cores.holding(live)
    assert LINKS / 2 - LENGTH <= links(expected["leaks all"], "lost_blocks") <= LINKS / 2
    live.finish()
    core = cores.open_core(lab, cores.dump(lab, target, "kernel"))
    assert (figures(core, reports), cores.holding(core)) == (expected, held)
