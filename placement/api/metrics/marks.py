"""Keys of the WSGI environment, where a request leaves what is counted once it is answered."""

ROUTE = "placement.route"  # the path's template, or None
ERROR_CODE = "placement.error_code"
IS_CLAIM = "placement.is_claim"
