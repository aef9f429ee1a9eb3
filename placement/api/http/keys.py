"""Names that several layers share: a path, headers, and keys in a request's WSGI environment."""

METRICS_PATH = "/metrics"
HEALTH_PATH = "/healthcheck"
TOKEN_HEADER = "X-Auth-Token"
REQUEST_ID_HEADER = "X-OpenStack-Request-ID"

PERMITS = "placement.permits"  # how many requests may run at once, from wsgi/worker.py
MOST_WAITING = "placement.most_waiting"  # returns how many may wait for an event, from the same
CHALLENGE = "placement.challenge"  # the WWW-Authenticate of a 401, from the authenticator
IDENTITY = "placement.identity"  # the caller, for the request log
# What the metrics count once the request is answered.
ROUTE = "placement.route"  # the path's template, or None
ERROR_CODE = "placement.error_code"
HAS_WAITED = "placement.has_waited"  # for an event, so that its time says nothing of speed
IS_CLAIM = "placement.is_claim"
