"""A replica that says what reached it. Usage: echo.py HOST PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        """It reads only a body's first bytes, and at /endless it never finishes its own."""
        start = self.rfile.read(min(5, int(self.headers.get("Content-Length", 0))))
        target = self.requestline.split()[1]
        seen = json.dumps({"target": target, "start": start.decode()}).encode() + b"\n"
        self.send_response(200)
        self.send_header("Replica", self.server.server_address[0])
        self.end_headers()
        self.wfile.write(seen)
        if target == "/endless":
            self.rfile.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = answer


if __name__ == "__main__":
    ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Echo).serve_forever()
