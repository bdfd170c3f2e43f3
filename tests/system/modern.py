"""Servers for HTTP/2 and gRPC, as a program of their own: modern.py CERTIFICATE KEY HTTP2-PORT GRPC-PORT. Both say
whether they got a secret's real value."""

import contextlib
import socket
import socketserver
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import h2.config
import h2.connection
import h2.events


class Http2(socketserver.BaseRequestHandler):
    def handle(self):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
        connection.initiate_connection()
        headers, sizes = {}, {}
        with contextlib.suppress(OSError), self.server.context.wrap_socket(self.request, True) as peer:
            while data := peer.recv(1 << 16):
                for event in connection.receive_data(data):
                    if isinstance(event, h2.events.RequestReceived):
                        headers[event.stream_id], sizes[event.stream_id] = dict(event.headers), 0
                    elif isinstance(event, h2.events.DataReceived):
                        sizes[event.stream_id] += len(event.data)
                        connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                    elif isinstance(event, h2.events.StreamEnded):
                        sent = headers[event.stream_id].get("authorization", "none")
                        connection.send_headers(event.stream_id, [(":status", "200")])
                        connection.send_data(event.stream_id, f"{sent} {sent.startswith('real-')} "
                                             f"{sizes[event.stream_id]}\n".encode(), end_stream=True)
                peer.sendall(connection.data_to_send())


def call(requests, context):
    is_real = dict(context.invocation_metadata())["authorization"].startswith("real-")
    context.set_trailing_metadata([("authenticated", str(is_real))])
    for request in requests:
        yield request.upper()


def main(certificate, key, http2_port, grpc_port):
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(
        "test", {"Call": grpc.stream_stream_rpc_method_handler(call)})])
    server.add_secure_port(f"[::]:{grpc_port}",
                           grpc.ssl_server_credentials([(Path(key).read_bytes(), Path(certificate).read_bytes())]))
    server.start()

    socketserver.TCPServer.address_family = socket.AF_INET6
    web = socketserver.ThreadingTCPServer(("::", int(http2_port)), Http2)
    web.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    web.context.load_cert_chain(certificate, key)
    web.context.set_alpn_protocols(["h2"])
    print("ready", flush=True)
    web.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
