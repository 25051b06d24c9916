"""An admission webhook on loopback that lowers each pod's CPU request to 100m, as the Vertical Pod Autoscaler may."""

import base64
import json
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer

PATCH = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "100m"}]


class Shrink(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = base64.b64encode(json.dumps(PATCH).encode()).decode()
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())


server, context = HTTPServer(("127.0.0.1", 8443), Shrink), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/run/webhook.crt", "/run/webhook.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
