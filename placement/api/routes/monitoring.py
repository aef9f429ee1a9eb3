"""The health check and the metrics."""

import flask

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS, Reply, Routes
from placement.api.http.keys import HEALTH_PATH, METRICS_PATH
from placement.api.metrics import exposition
from placement.db import readiness

route = Routes(extension=extensions.MONITORING)


@route(
    f"GET {HEALTH_PATH}",
    rule=None,
    other_methods=("HEAD", "OPTIONS"),  # load balancers send these too
)
def check_health(call: Call) -> Reply:
    """Show whether this worker can reach the database."""
    readiness.require_answer(call.db)
    return Reply({"status": "ok"})


@route(
    f"GET {METRICS_PATH}",
    "placement:metrics",
    allow=f"{READERS} or rule:monitor_api",
    media_type="text/plain",
)
def show_metrics(call: Call) -> flask.Response:
    """Show the metrics of this server and of the fleet, for Prometheus."""
    text = exposition.render(call.db, call.worker.cache, call.owner(), call.request.environ)
    return flask.Response(text, content_type=exposition.CONTENT_TYPE)
