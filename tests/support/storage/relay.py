"""A TCP relay before the tests' database server, which can fail as a network or a server does."""

import contextlib
import select
import socket
import socketserver
import threading

import sqlalchemy as sa

_PORTS = {"postgresql": 5432, "mysql": 3306}
# The relay must be able to read what passes.
_PLAIN = {"postgresql": {"sslmode": "disable"}, "mysql": {"ssl_disabled": "true"}}


class Relay(socketserver.ThreadingTCPServer):
    """`mode` is "up", "down" or "hung", or one of two that go back to "up" at the next COMMIT.

    "mute after commit" loses its answer. "lost before commit" loses the COMMIT itself, and leaves
    the database's side of that link open.
    """

    daemon_threads = True

    def __init__(self, database_url):
        super().__init__(("127.0.0.1", 0), _Link)
        url = sa.make_url(database_url)
        backend = url.get_backend_name()
        self.mode, self.links, self.target = "up", [], (url.host, url.port or _PORTS[backend])
        relayed = url.set(host="127.0.0.1", port=self.server_address[1])
        self.url = relayed.update_query_dict(_PLAIN[backend]).render_as_string(hide_password=False)

    def cut(self):
        for link in self.links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client, is_mute = self.server, self.request, False
        relay.links.append(client)
        with socket.create_connection(relay.target) as server, contextlib.suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while relay.mode != "down":
                for source in select.select([client, server], [], [])[0]:
                    data = source.recv(65536)
                    if not data or relay.mode == "down" or (is_mute and source is server):
                        return
                    is_commit = b"COMMIT" in data.replace(b"COMMITTED", b"")
                    if relay.mode == "lost before commit" and is_commit:
                        relay.mode = "up"
                        client.shutdown(socket.SHUT_RDWR)
                        server.recv(1)
                        return
                    if relay.mode == "mute after commit" and is_commit:
                        relay.mode, is_mute = "up", True
                    if relay.mode != "hung":
                        (server if source is client else client).sendall(data)


@contextlib.contextmanager
def relay_to(database_url):
    with Relay(database_url) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        yield relay
        relay.shutdown()
