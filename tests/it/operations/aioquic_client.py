"""Makes a link over HTTP/3 and follows it, the second time in early data. Prints what it saw.

Arguments: the server's port on loopback, its root certificate, a key, and the link's target.
"""

import json
import socket
import sys
import time

from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import HeadersReceived
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.tls import SessionTicket

TIMEOUT_SECS = 60


class Client:
    """One connection. It sends nothing until it waits for a reply."""

    def __init__(self, port: int, root: str, tickets: list[SessionTicket]) -> None:
        settings = QuicConfiguration(alpn_protocols=H3_ALPN, server_name="localhost")
        settings.load_verify_locations(root)
        settings.session_ticket = tickets.pop() if tickets else None
        self.address = ("127.0.0.1", port)
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.connect(self.address)
        self.socket.settimeout(0.02)
        self.quic = QuicConnection(configuration=settings, session_ticket_handler=tickets.append)
        self.quic.connect(self.address, time.monotonic())
        self.http = H3Connection(self.quic)

    def ask(self, line: str, headers: dict[str, str], body: bytes = b"") -> dict[str, str]:
        """Returns the reply's headers."""
        method, path = line.split()
        first = {":method": method, ":scheme": "https", ":authority": "localhost", ":path": path}
        fields = [(name.encode(), value.encode()) for name, value in (first | headers).items()]
        stream = self.quic.get_next_available_stream_id()
        self.http.send_headers(stream, fields, end_stream=not body)
        if body:
            self.http.send_data(stream, body, end_stream=True)
        deadline = time.monotonic() + TIMEOUT_SECS
        while time.monotonic() < deadline:
            self.exchange_datagrams()
            while quic_event := self.quic.next_event():
                for event in self.http.handle_event(quic_event):
                    if isinstance(event, HeadersReceived) and event.stream_id == stream:
                        return {name.decode(): value.decode() for name, value in event.headers}
        raise TimeoutError(line)

    def exchange_datagrams(self) -> None:
        for datagram, _ in self.quic.datagrams_to_send(time.monotonic()):
            self.socket.send(datagram)
        try:
            self.quic.receive_datagram(self.socket.recv(65536), self.address, time.monotonic())
        except TimeoutError:
            self.quic.handle_timer(time.monotonic())


def main() -> None:
    port, root, key, target = sys.argv[1:]
    tickets: list[SessionTicket] = []
    first = Client(int(port), root, tickets)
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    link = json.dumps({"url": target, "alias": "made"}).encode() + b" " * 100_000
    seen: dict[str, object] = {
        "made": first.ask("POST /api/v1/links", headers, link)[":status"],
        "location": first.ask("GET /made", {})["location"],
    }
    second = Client(int(port), root, tickets)
    seen["early_location"] = second.ask("GET /made", {})["location"]
    seen["was_early"] = second.quic.tls.early_data_accepted
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
