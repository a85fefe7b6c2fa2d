"""A threaded HTTP server with a shared table, loaded by wrk for two seconds."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

table_lock = threading.Lock()
table = [{"id": number, "name": f"item {number}", "hits": 0} for number in range(20)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        with table_lock:
            body = json.dumps(table).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}/"
report = subprocess.check_output(["wrk", "-t1", "-c4", "-d2s", address], text=True)
print(json.dumps({"seconds": 1 / float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])}))
