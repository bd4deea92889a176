"""A slow network link on loopback."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

_CHUNK_BYTES = 2**14


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            threading.Thread(target=self.forward, args=(self.request, target), daemon=True).start()
            self.forward(target, self.request, is_slow=True)

    def forward(self, source, sink, is_slow=False):
        # Either end may hang up at any time.
        with suppress(OSError):
            while chunk := source.recv(_CHUNK_BYTES):
                sink.sendall(chunk)
                if is_slow:
                    self.server.downloaded_bytes += len(chunk)
                    time.sleep(len(chunk) / self.server.bytes_per_second)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def slow_relay(target_port, bytes_per_second):
    """Pass connections on to a port of 127.0.0.1, and let its answers through slowly."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection) as relay:
        relay.daemon_threads = True
        relay.target_port = target_port
        relay.bytes_per_second = bytes_per_second
        relay.downloaded_bytes = 0
        relay.address = f"tcp://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
