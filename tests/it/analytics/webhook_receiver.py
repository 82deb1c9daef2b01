"""A webhook receiver that checks signatures with the Standard Webhooks library, and has faults.

Usage: webhook_receiver.py SECRET. It prints its port, and ends when its standard input closes.
`POST /fault/NAME` picks a fault: `none`, `hang`, or a status to answer with. `POST /seen` answers
with what it has received.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

VERIFIER = Webhook(sys.argv[1])
EVENTS: list[object] = []
# The ID of each message that came, under the fault that it met.
MESSAGES: dict[str, list[str]] = {}
SIZES: list[int] = []


class Receiver(BaseHTTPRequestHandler):
    fault = "none"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/fault/"):
            Receiver.fault = self.path.removeprefix("/fault/")
            self.reply(200)
        elif self.path == "/seen":
            self.reply(200, json.dumps({"events": EVENTS, "messages": MESSAGES, "sizes": SIZES}))
        else:
            self.receive(body, Receiver.fault)

    def receive(self, body: bytes, fault: str) -> None:
        try:
            message = VERIFIER.verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.reply(401, "wrong signature")
            return
        MESSAGES.setdefault(fault, []).append(self.headers["webhook-id"])
        if fault == "hang":
            threading.Event().wait()
        elif fault == "none":
            EVENTS.extend(message["data"])
            SIZES.append(len(body))
            self.reply(202)
        else:
            self.reply(int(fault))

    def reply(self, status: int, text: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the tests' output free of a line for each request."""


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
