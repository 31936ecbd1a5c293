"""A slow local receiver. It prints each request, and how many were open when it came."""

import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

open_requests: Counter[str] = Counter()
lock = threading.Lock()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with lock:
            open_requests[self.path] += 1
            self.log_message("%s (%d open) %s", self.path, open_requests[self.path], body)
        time.sleep(0.05)
        with lock:
            open_requests[self.path] -= 1
        self.send_response_only(204)
        self.end_headers()


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 9000
    with ThreadingHTTPServer(("127.0.0.1", port), Receiver) as server:
        print(f"Listening at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
