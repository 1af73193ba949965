"""Fleet monitoring: /metrics with promtool and Prometheus, and /debug/pprof with pprof."""

import json
import re
import subprocess

from harness import MEMINSPECT, ROOT, need, until, until_listening
from web import Client, curl, pprof, serve


def scrape(web):
    """The checked series, as {(name, the labels after pid and name): value}."""
    text = web.get("/metrics").text
    check = subprocess.run([need("promtool"), "check", "metrics"], input=text, text=True, capture_output=True)
    assert (check.returncode, check.stderr) == (0, "")
    lines = re.findall(r'^meminspect_(\w+)(?:{pid="\d+",name="[^"]*",?(.*)})? (\S+)$', text, re.M)
    return {(name, labels): float(value) for name, labels, value in lines}


def documented(start):
    """The block of doc/http.md that starts so."""
    return re.search(rf"```\w*\n({re.escape(start)}.*?)```", (ROOT / "doc" / "http.md").read_text(), re.S)[1]


def test_metrics_are_the_figures_of_the_reports(lab):
    target = lab.target("leaks")
    inspector = serve(lab, target, lab.directory / "one.sock")
    target.ask("leak")
    series, summary = scrape(inspector.web), inspector.row("summary")
    for name, key in [("live_bytes", "live_bytes"), ("live_blocks", "live_blocks"), ("allocations_total", "allocs")]:
        assert series[name, ""] == summary[key]
    assert 0 < series["pss_bytes", ""] < series["rss_bytes", ""] < series["vsz_bytes", ""]
    assert sum(value for (name, _), value in series.items() if name == "verdict") == 3
    assert sum(value for (name, _), value in series.items() if name == "site_live_bytes") == summary["live_bytes"]
    for depth in (1, 2, 3):  # each leaves old rows beside the deeper ones
        inspector.row(f"bt {depth}")
        target.ask("leak")
    assert len(inspector.rows("sites")) > 10
    assert [name for name, _ in scrape(inspector.web)].count("site_live_bytes") == 10
    target.finish()
    assert scrape(inspector.web) == {("processes", ""): 0}


def test_what_is_unknown_has_no_series(lab):
    web = serve(lab, lab.target("leaks"), lab.directory, "--no-inject").web
    series = scrape(web)
    assert series["tracing", ""] == 0 and series["rss_bytes", ""] > 0 and ("live_bytes", "") not in series
    reply = web.get("/debug/pprof/heap")
    assert reply.status == 409 and "--no-inject" in reply.text


def test_pprof_fetches_the_heap(lab):
    target = lab.target("leaks")
    web = serve(lab, target, "0").web
    target.ask("leak")
    target.ask("balanced")
    for path, total in (("/debug/pprof/heap", 755_792), (f"/{target.pid}/debug/pprof/allocs", 1_755_792)):
        assert f"of {total}B total" in pprof(lab, "-top", "-unit=B", f"{web.base}{path}?token={web.token}")
    assert web.get("/debug/pprof/heap?seconds=5").status == 400
    assert web.get("/debug/pprof/goroutine").status == 404


def test_prometheus_scrapes_and_alerts_as_the_manual_sets_it_up(lab):
    target = lab.target("odd_names")
    web = serve(lab, target, "0", "--interval", "50ms").web
    (lab.directory / "token").write_text(web.token + "\n")
    (lab.directory / "meminspect-rules.yml").write_text(documented("groups:"))
    config = re.sub(r"targets: .*", f"targets: ['{web.base[7:]}']", documented("rule_files:"))
    config = re.sub(r"credentials_file: .*", "credentials_file: token", config)
    (lab.directory / "prometheus.yml").write_text("global: {scrape_interval: 1s, evaluation_interval: 1s}\n" + config)
    log = lab.directory / "log"
    with open(log, "w") as file:
        lab.spawn(need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                  "--web.listen-address=127.0.0.1:0", stderr=file)
    address = until(lambda: re.search(r'msg="Listening on" address=(\S+)', log.read_text()), "Prometheus")[1]

    def query(expression):
        for _ in range(5):
            target.ask("allocate")
        reply = curl(f"http://{address}/api/v1/query", "--data-urlencode", f"query={expression}")
        return reply.status == 200 and json.loads(reply.text)["data"]["result"]

    (site,) = until(lambda: query("meminspect_site_live_bytes"), "a scrape")
    assert int(site["value"][1]) % 4242 == 0
    assert site["metric"]["location"] == (
        r"""<b>bold;</b> (script><img src=x onerror="document.title='run'">;'&\\x1b[31m\xff.c:5)""")
    (alert,) = until(lambda: query("ALERTS{alertname='HeapSiteGrows'}"), "the alert")
    assert alert["metric"]["pid"] == str(target.pid)


def test_watch_serves_verdicts(lab):
    mark = lab.directory.name
    watcher = lab.spawn(MEMINSPECT, "watch", "-p", "0.02", "-m", f"leak[s] {mark}$", "--listen", "all.sock")
    until_listening(lab.directory / "all.sock")
    web = Client(lab.directory / "all.sock")
    assert scrape(web) == {("processes", ""): 0}
    target = lab.target("leaks", mark)
    until(lambda: scrape(web).get(("verdict", 'subject="rss",verdict="steady"')), "a verdict")
    series = scrape(web)
    assert series["processes", ""] == 1 and 0 < series["pss_bytes", ""] < series["vsz_bytes", ""]
    assert f'meminspect_rss_bytes{{pid="{target.pid}",name="leaks"}}' in web.get("/metrics").text
    assert "<polyline" in web.get(f"/{target.pid}/").text
    target.finish()
    until(lambda: web.rows("/") == [], "its end")
    watcher.popen.terminate()
    assert watcher.wait() == 0 and not (lab.directory / "all.sock").exists()
