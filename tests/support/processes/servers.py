"""Real HTTP servers on free loopback ports."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import threading
import urllib.request

from werkzeug.serving import make_server

_PATIENCE_SECONDS = 60

# Werkzeug would log each request to the stderr of the first test, which pytest later closes.
logging.getLogger("werkzeug").setLevel(logging.WARNING)


@contextlib.contextmanager
def threaded_server(app):
    """The URL of `app`, served by threads of this process."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


@contextlib.contextmanager
def gunicorn_server(folder, database_url, workers, config):
    """The URL of the installed application under gunicorn. Its log is in `folder`."""
    (folder / "placement.conf").write_text(
        f"[placement_database]\nconnection = {database_url}\n"
        f"[api]\nauth_strategy = noauth2\n{config}\n"
    )
    log = folder / "gunicorn.log"
    # gunicorn inherits the socket, so no other process can take the port in between.
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        arguments = [f"--bind=fd://{listener.fileno()}", f"--workers={workers}", "--threads=4"]
        process = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *arguments, "placement.wsgi.api:application"],
            env=os.environ | {"OS_PLACEMENT_CONFIG_DIR": str(folder), "HOME": str(folder)},
            cwd=folder,
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
        )
    try:
        try:
            urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS).close()
        except OSError as error:
            raise AssertionError(f"gunicorn did not start:\n{log.read_text()}") from error
        yield url
    finally:
        process.terminate()
        process.wait(_PATIENCE_SECONDS)
