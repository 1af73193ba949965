"""The peak: who held it, and each site's own highest. Every spike is over before meminspect looks."""

import json
import re
import shutil

import pytest
from harness import PAGE, ROOT, site_at
from web import pprof

STEP = 65536  # the most that a further thread can put a figure off by


def traced(lab, *options):
    target = lab.target("spikes")
    return target, lab.attach(target, *options)


def tell(target, *commands):
    for command in commands:
        target.ask(command)


def peaks(rows, *tags):
    """The own peak and the bytes at the heap's peak, for each tagged line."""
    return [(row["peak_bytes"], row["at_peak_bytes"]) for row in (site_at(rows, "spikes.c", tag) for tag in tags)]


def test_a_spike_between_two_readings_is_exact(lab):
    target, inspector = traced(lab)
    tell(target, "cache 10", "scratch 3", "report 5000", "cache 100", "scratch 700")
    assert peaks(inspector.rows("sites all"), "report", "cache", "scratch") == [
        (5_000_000, 5_000_000), (55_000, 5000), (700_000, 0)]
    rows = inspector.rows("sites peak")
    assert peaks(rows, "report", "cache") == [(row["peak_bytes"], row["at_peak_bytes"]) for row in rows]
    assert [round(row["share_percent"], 1) for row in rows] == [99.9, 0.1]
    assert inspector.row("summary")["peak_bytes"] == 5_005_000
    assert inspector.row(f"site {rows[0]['id']}")["at_peak_bytes"] == 5_000_000
    assert [row["peak_bytes"] for row in inspector.rows("sites by peak")] == [5_000_000, 700_000, 55_000]

    tell(target, "scratch 6000", "drop 0")
    assert peaks(inspector.rows("sites all"), "report", "cache", "scratch") == [
        (5_000_000, 0), (55_000, 55_000), (6_000_000, 6_000_000)]


def test_the_smallest_spikes_count_whenever_the_readings_come(lab):
    target, inspector = traced(lab)
    for blocks in range(1, 40):
        tell(target, f"report {blocks}", f"scratch {blocks // 2 + 1}")
        if blocks % 3 == 0:
            assert peaks(inspector.rows("sites all"), "report", "scratch") == [
                (1000 * blocks, 1000 * blocks), (1000 * (blocks // 2 + 1), 0)]


def test_memory_that_moves_between_sites_is_followed(lab):
    target, inspector = traced(lab)
    target.ask("swap 5000")
    assert peaks(inspector.rows("sites all"), "report", "swapped", "last") == [
        (5_000_000, 0), (5_000_000, 5_000_000), (100_000, 100_000)]


@pytest.mark.parametrize("sample, error", [("0", 0), ("1k", 0.1)])
def test_the_depths_of_a_recursion_have_one_peak(lab, sample, error):
    target, inspector = traced(lab, "--sample", sample)
    tell(target, "report 20000", "recurse 1000")
    rows = inspector.rows("sites all matching recurse by peak")
    assert [row["peak_bytes"] for row in rows] == pytest.approx([7_000_000, 1_000_000], rel=error)  # the outermost is no repeat


def test_a_mapping_has_a_peak_but_is_no_part_of_the_heaps(lab):
    target, inspector = traced(lab)
    tell(target, "map 1000", "map 3000")
    assert peaks(inspector.rows("sites all"), "mapping") == [(3000 * PAGE, 1000 * PAGE)]
    assert inspector.row("summary")["peak_bytes"] == 1_000_000


def test_threads_that_free_each_others_blocks(lab):
    target, inspector = traced(lab)
    tell(target, *["threads 2000"] * 5, "threads 100")
    ((own, at_peak),) = peaks(inspector.rows("sites all"), "report")
    assert abs(own - 8_000_000) <= 4 * STEP and abs(at_peak - 8_000_000) <= 4 * STEP
    heap = [row for row in inspector.rows("sites peak all") if row["kind"] == "malloc"]
    assert sum(row["at_peak_bytes"] for row in heap) == inspector.row("summary")["peak_bytes"]


def test_threads_that_allocate_little_hold_little_back(lab):
    target, inspector = traced(lab)
    target.ask("threads 40")
    assert 0.75 * 160_000 <= peaks(inspector.rows("sites all"), "report")[0][1] <= 160_000


def test_reset_starts_the_peak_over(lab):
    target, inspector = traced(lab)
    tell(target, "report 5000", "cache 90")
    inspector.row("reset")
    assert inspector.rows("sites peak") == []
    tell(target, "cache 2", "scratch 7", "drop 0", "report 3")
    assert peaks(inspector.rows("sites all"), "report", "cache", "scratch") == [(3000, 0), (1000, 1000), (7000, 7000)]


def test_resets_among_busy_threads_leave_no_error_behind(lab):
    target, inspector = traced(lab)
    target.ask("churn 500")
    for _ in range(5):
        inspector.row("reset")
    tell(target, "churn 0", "threads 2000")
    rows = inspector.rows("sites peak matching hold_together")
    assert abs(peaks(rows, "report")[0][1] - 8_000_000) <= 4 * STEP
    assert abs(inspector.row("summary")["peak_bytes"] - 8_000_000) <= 5 * STEP


def test_sampled_and_exact_blocks_share_one_peak(lab):
    target, inspector = traced(lab)
    target.ask("cache 20000")
    inspector.row("sample 4k")
    tell(target, "cache 20000", "report 30000", "drop 0")
    answer = inspector.answer("sites peak")
    assert answer["estimated"]
    assert peaks(answer["rows"], "report", "cache") == [
        pytest.approx((30e6, 30e6), rel=0.07), pytest.approx((20e6, 20e6), rel=0.07)]


def test_an_agent_that_thins_itself_keeps_the_peak(lab):
    target, inspector = traced(lab, "--memory-limit", "4M")
    target.ask("report 200000")
    answer = inspector.answer("sites peak")
    assert "thinned" in answer["notes"][0]
    assert peaks(answer["rows"], "report") == [pytest.approx((200e6, 200e6), rel=0.1)]


@pytest.mark.parametrize("last_blocks, holder", [(100, "scratch"), (3001, "report")])
def test_it_survives_sigkill(lab, last_blocks, holder):
    target, inspector = traced(lab)
    target.ask("scratch 3000")
    target.send(f"die {last_blocks}")
    assert target.wait() == -9
    assert peaks([inspector.row("sites peak")], holder) == [(max(3000, last_blocks) * 1000,) * 2]


def test_a_kept_agent_keeps_it_while_nobody_looks(user_lab):
    target = user_lab.target("spikes")
    user_lab.run("attach", target.pid, "--keep", "-e", "status")
    tell(target, "cache 4", "report 2000", "scratch 5")
    assert peaks(user_lab.attach(target).rows("sites all"), "report", "cache", "scratch") == [
        (2_000_000, 2_000_000), (2000, 2000), (5000, 0)]


def test_each_followed_child_has_its_own(lab):
    target, inspector = traced(lab, "--follow-forks")
    target.ask("scratch 500")
    small, large = int(target.ask("fork 1000")), int(target.ask("fork 3000"))
    assert [(row["pid"], row["at_peak_bytes"]) for row in inspector.rows("sites peak")] == [
        (large, 3_000_000), (small, 1_000_000), (target.pid, 500_000)]
    answer = inspector.answer("sites peak sum")
    assert peaks(answer["rows"], "report", "scratch") == [(4_000_000, 4_000_000), (500_000, 500_000)]
    assert "different times" in answer["notes"][0]


def test_exports_have_it_as_a_measure(lab):
    target, inspector = traced(lab)
    tell(target, "cache 10", "report 5000", "scratch 10")
    for command in ("folded stacks peak", "pprof peak.pb.gz peak", "pprof plain.pb.gz"):
        inspector.row(f"export {command}")
    assert re.findall(r";(\w+) (\d+)\n", (lab.directory / "stacks").read_text()) == [
        ("build_report", "5000000"), ("fill_cache", "5000")]
    top = pprof(lab, "-top", "-unit=B", "peak.pb.gz")
    assert "Type: peak_space" in top and re.search(r"\n +5000000B .* build_report\n", top)
    assert "peak_space" not in pprof(lab, "-raw", "plain.pb.gz")


def report(lab, *words):
    return json.loads(lab.run("report", "--format", "json", *words).stdout)


def test_a_recording_has_it(lab):
    target, inspector = traced(lab, "--record", "rec")
    tell(target, "cache 10", "report 5000", "scratch 10")
    live = inspector.rows("sites peak")
    inspector.finish()
    assert len(live) == 2 and report(lab, "rec", "sites", "peak")["rows"] == live
    assert peaks(report(lab, "rec", "sites")["rows"], "scratch") == [(10_000, 0)]


def test_a_recording_without_peaks_shows_them_as_unknown(lab):
    path = shutil.copy(ROOT / "tests" / "data" / "version1-native.rec", lab.directory)
    for words in (["sites"], ["sites", "sum"], ["sites", "peak"]):
        answer = report(lab, path, *words)
        assert {(row["peak_bytes"], row["at_peak_bytes"]) for row in answer["rows"]} == {(None, None)}
    assert "no peaks" in answer["notes"][0]
    assert "no peaks" in lab.run("report", path, "export", "folded", "out", "peak", status=1).stderr


def test_run_shows_it_by_default(lab):
    output = lab.run("run", "--", lab.program("spikes"), "report 40000").stderr
    assert re.search(r"AT PEAK.*\n.* 38\.1M +100\.0% .* build_report ", output) and "child" not in output


@pytest.mark.parametrize("commands, mentioned", [(["fork 60000"], True), (["report 60000", "fork 10"], False)])
def test_run_mentions_a_child_that_used_much_more(lab, commands, mentioned):
    output = lab.run("run", "--", lab.program("spikes"), *commands).stderr
    assert bool(re.search(r"a child of the command reached [56]\d\.\dM of RSS.*--follow-forks", output)) == mentioned
