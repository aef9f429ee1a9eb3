"""A proxy before the application, which misbehaves on request."""

import threading

from werkzeug import Response
from werkzeug.utils import redirect


class Proxy:
    """WSGI middleware. While `fault` names a method, that answers every request."""

    def __init__(self, app):
        self.app, self.fault = app, None
        self._mended = threading.Event()

    def __call__(self, environ, start_response):
        fault = self.fault
        return (getattr(self, fault)() if fault else self.app)(environ, start_response)

    def spoil(self, fault):
        self._mended, self.fault = threading.Event(), fault

    def mend(self):
        self.fault = None
        self._mended.set()

    def hangs(self):
        self._mended.wait(60)
        return Response(status=504)

    def stalls(self):
        def body(mended):
            yield '{"trees": ['
            mended.wait(60)

        return Response(body(self._mended), mimetype="application/json")

    def cuts(self):
        return Response(iter(['{"tr']), headers={"Content-Length": 99}, mimetype="application/json")

    def sends_html(self):
        return Response("<h1>Sign in</h1>", mimetype="text/html")

    def sends_other_json(self):
        return Response('{"status": "ok"}', mimetype="application/json")

    def fails(self):
        return Response("<h1>Bad Gateway</h1>", 502, mimetype="text/html")

    def refuses(self):
        return Response("<h1>Who are you?</h1>", 401, mimetype="text/html")

    def redirects(self):
        return redirect("/sign-in")
