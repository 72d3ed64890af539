"""A centre's own certificate authority, a TLS front for a plain server, and a real proxy."""

import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from select import select

from tests.support.services import free_ports, require


def own_authority(directory, names="IP:127.0.0.1"):
    """The file with its certificate, and a server's context for these names."""

    def certify(name, *options):
        command = [require("openssl", "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command, *options], cwd=directory, check=True, capture_output=True)

    certify("authority", "-addext", "keyUsage=keyCertSign")
    signed = "-CA", "authority.pem", "-CAkey", "authority.key"
    extensions = f"subjectAltName={names}", "basicConstraints=CA:FALSE"
    certify("server", *signed, *(word for each in extensions for word in ("-addext", each)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")
    return directory / "authority.pem", context


@contextmanager
def tls_front(context, port):
    """Its address."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection(("127.0.0.1", port)) as inner,
            ):
                while True:
                    source = select([outer, inner], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    (inner if source is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@contextmanager
def proxy(directory):
    """Its address, and the file in which it lists its connections."""
    port, log, config = free_ports(), directory / "proxy.log", directory / "conf"
    config.write_text(f"Port {port}\nListen 127.0.0.1\nLogLevel Info\n")
    command = [require("tinyproxy", "tinyproxy-bin"), "-d", "-c", config]
    with log.open("w") as output, subprocess.Popen(command, stdout=output) as server:
        try:
            while "Accepting connections" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", log
        finally:
            server.kill()
