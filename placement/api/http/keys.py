"""The names of headers, and of the keys that a request leaves in its WSGI environment."""

TOKEN_HEADER = "X-Auth-Token"
REQUEST_ID_HEADER = "X-OpenStack-Request-ID"

CHALLENGE = "placement.challenge"  # the WWW-Authenticate of a 401, from the authenticator
# What the metrics count once the request is answered.
ROUTE = "placement.route"  # the path's template, or None
ERROR_CODE = "placement.error_code"
IS_CLAIM = "placement.is_claim"
