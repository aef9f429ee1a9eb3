"""Names that several layers share: a path, headers, and keys in a request's WSGI environment."""

METRICS_PATH = "/metrics"
HEALTH_PATH = "/healthcheck"
TOKEN_HEADER = "X-Auth-Token"
REQUEST_ID_HEADER = "X-OpenStack-Request-ID"

PERMITS = "placement.permits"  # how many requests may run at once, from wsgi/worker.py
CHALLENGE = "placement.challenge"  # the WWW-Authenticate of a 401, from the authenticator
IDENTITY = "placement.identity"  # the caller, for the request log
# What the metrics count once the request is answered.
ROUTE = "placement.route"  # the path's template, or None
ERROR_CODE = "placement.error_code"
IS_CLAIM = "placement.is_claim"
