"""How often a server misjudges a User-Agent, by Matomo's and uap-core's public fixtures.

Usage: agents.py BINARY DEVICE_DETECTOR_CHECKOUT UAP_CORE_CHECKOUT. It needs PyYAML. Each agent
visits a link once, and the server's verdicts are read from its ClickHouse sink, which every
version has.
"""

import http.client
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import yaml

# The fixtures' names for what Shorthop has a name for. Other agents are left out of that row.
BROWSERS = {
    "Chrome": ["Chrome Mobile", "Chrome Mobile iOS"],
    "Safari": ["Mobile Safari"],
    "Firefox": ["Firefox Mobile", "Firefox iOS", "Firefox Mobile iOS"],
    "Edge": ["Microsoft Edge", "Edge Mobile"],
    "Opera": ["Opera Mobile", "Opera Mini", "Opera GX", "Opera Touch"],
    "Samsung Internet": ["Samsung Browser"],
    "Internet Explorer": ["IE", "IE Mobile"],
    "Vivaldi": [],
    "Yandex Browser": [],
    "Google Search App": ["Google"],
    "Facebook": [],
    "Instagram": [],
    "WeChat": [],
    "UC Browser": [],
    "DuckDuckGo": ["DuckDuckGo Mobile", "DuckDuckGo Privacy Browser"],
}
SYSTEMS = {
    "Windows": [],
    "macOS": ["Mac", "Mac OS X"],
    "Linux": ["GNU/Linux", "Ubuntu", "Debian", "Fedora"],
    "Android": [],
    "iOS": [],
    "ChromeOS": ["Chrome OS"],
}
DEVICES = {"desktop": [], "mobile": ["smartphone", "phablet"], "tablet": [], "tv": []}


class Case(NamedTuple):
    """What one field of the event should be for an agent, and the row of the report it is in."""

    row: str
    agent: str
    field: str
    expected: str


def entries(path: Path) -> Any:
    return yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader)


def named(row: str, agent: str, field: str, names: dict[str, list[str]], given: str) -> list[Case]:
    matching = [name for name, others in names.items() if given in [name, *others]]
    return [Case(row.format(name), agent, field, name) for name in matching]


def matomo_cases(checkout: Path) -> Iterator[Case]:
    for path in sorted((checkout / "Tests/fixtures").glob("*.yml")):
        for entry in entries(path):
            agent, client = str(entry["user_agent"]), entry.get("client") or {}
            if "bot" in entry:
                yield Case("Matomo: bots", agent, "kind", "not human")
            elif client.get("type") == "browser" and not entry.get("headers"):
                yield Case("Matomo: people", agent, "kind", "human")
                yield from named("Matomo: browser", agent, "browser", BROWSERS, client["name"])
                yield from named("Matomo: system", agent, "system", SYSTEMS, entry["os_family"])
                yield from named("Matomo: {}", agent, "device", DEVICES, entry["device"]["type"])


def uap_cases(checkout: Path) -> Iterator[Case]:
    for file, field, names in [("ua", "browser", BROWSERS), ("os", "system", SYSTEMS)]:
        for entry in entries(checkout / f"tests/test_{file}.yaml")["test_cases"]:
            agent = entry["user_agent_string"]
            yield from named(f"uap-core: {field}", agent, field, names, entry["family"])
    for entry in entries(checkout / "tests/test_device.yaml")["test_cases"]:
        if entry["family"] == "Spider":
            yield Case("uap-core: bots", entry["user_agent_string"], "kind", "not human")


def classify(binary: str, agents: list[str]) -> dict[str, dict[str, str]]:
    """Returns the server's event for each agent."""
    events: list[dict[str, str]] = []

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if "INSERT" in self.path:
                events.extend(json.loads(line) for line in body.splitlines())
            self.send_response(200)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing."""

    sink = HTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as data:
        flags = ["--listen=127.0.0.1:0", f"--clickhouse=http://127.0.0.1:{sink.server_port}/"]
        command = [binary, "serve", "--data", data, *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                visit(binary, data, agents)
                deadline = time.monotonic() + 120
                while len(events) < len(agents) and time.monotonic() < deadline:
                    time.sleep(0.2)
            finally:
                server.terminate()
    return dict(zip(agents, events, strict=True))


def visit(binary: str, data: str, agents: list[str]) -> None:
    for _ in range(100):
        if Path(data, "server.json").exists():
            break
        time.sleep(0.1)
    add = [binary, "add", "https://example.com/", "--data", data]
    _, _, host, code = subprocess.check_output(add, text=True).strip().split("/")
    connection = http.client.HTTPConnection(host)
    for agent in agents:
        connection.request("GET", f"/{code}", headers={"User-Agent": agent.encode()})
        connection.getresponse().read()


def main() -> None:
    binary, matomo, uap = sys.argv[1:]
    cases = [*matomo_cases(Path(matomo)), *uap_cases(Path(uap))]
    cases = [case for case in cases if case.agent.isprintable()]
    events = classify(binary, sorted({case.agent for case in cases}))
    counted: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    for row, agent, field, expected in cases:
        is_human = events[agent]["kind"] == "human"
        if field == "kind":
            counted[row] += 1
            wrong[row] += is_human != (expected == "human")
        elif is_human:
            counted[row] += 1
            wrong[row] += events[agent][field] != expected
    for row, count in sorted(counted.items()):
        print(f"{row:20} {wrong[row]:5} of {count:5} wrong  {wrong[row] / count:6.1%}")


if __name__ == "__main__":
    main()
