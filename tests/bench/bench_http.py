"""How long the server's answers keep the inspector busy, with many sites."""

from measure import median, result, seconds
from web import serve


def run(lab):
    target = lab.target("workload")
    inspector = serve(lab, target, lab.directory, "--bt", "32")
    target.ask("spread 10000 1000000")
    for path in ("/metrics", f"/{target.pid}/", "/debug/pprof/heap", "/export/folded", "/export/flamegraph"):
        assert inspector.web.get(path).status == 200
        took = median(lambda: seconds(lambda: inspector.web.get(path))) * 1000
        result(f"GET {path.replace(str(target.pid), 'PID')}, 10,000 sites", f"{took:.0f} ms, with curl's start")
    inspector.finish()
    target.finish()
