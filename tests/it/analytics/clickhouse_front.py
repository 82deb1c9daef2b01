"""ClickHouse's HTTP interface, thinly, over the real engine in chdb-core, with faults on demand.

Usage: clickhouse_front.py FOLDER. It prints its port, and ends when its standard input closes.
`POST /fault/NAME` picks a fault: `none`; `down`, which hangs up without running anything;
`lose`, which runs each insert and then hangs up; `no-ddl`, as for a user with `allow_ddl=0`; or
`replicated`, which answers DDL with a table. `POST /lost` says how many replies were lost.
"""

import base64
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

AUTHORIZATION = "Basic " + base64.b64encode(b"hop:p@ss").decode()
ENGINE = Session(sys.argv[1])


def execute(parameters: dict[str, str], body: str) -> bytes:
    """Runs a request's statement, with its other parameters as settings for it alone."""
    statement = parameters.pop("query", "") + "\n" + body
    parameters.pop("wait_end_of_query", None)
    try:
        for name, value in parameters.items():
            ENGINE.query(f"SET {name} = '{value}'")
        result = ENGINE.query(statement, "TabSeparated")
        return bytes(result.bytes()) if result else b""
    finally:
        for name in parameters:
            ENGINE.query(f"SET {name} = DEFAULT")


class Front(BaseHTTPRequestHandler):
    fault = "none"
    lost = 0

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if url.path.startswith("/fault/"):
            Front.fault = url.path.removeprefix("/fault/")
            self.reply(200, b"")
        elif url.path == "/lost":
            self.reply(200, str(Front.lost).encode())
        elif self.headers.get("Authorization") != AUTHORIZATION:
            self.reply(403, b"AUTHENTICATION_FAILED")
        elif Front.fault != "down":
            self.run_statement(dict(parse_qsl(url.query)), body)

    def run_statement(self, parameters: dict[str, str], body: str) -> None:
        is_insert = parameters.get("query", "").startswith("INSERT")
        is_ddl = "CREATE " in body and not is_insert
        if is_ddl and Front.fault == "no-ddl":
            self.reply(500, b"Code: 392. DDL queries are prohibited. (QUERY_IS_PROHIBITED)")
            return
        try:
            output = execute(parameters, body)
        except RuntimeError as error:
            self.reply(500, str(error).encode())
            return
        if is_insert and Front.fault == "lose":
            Front.lost += 1
        elif is_ddl and Front.fault == "replicated":
            self.reply(200, b"shard1\treplica1\tOK\t0\t0\n")
        else:
            self.reply(200, output)

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the tests' output free of a line for each request."""


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Front)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
