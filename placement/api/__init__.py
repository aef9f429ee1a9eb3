"""The HTTP API, which is the only layer that knows of microversions.

Read it in this order:

- versions.py, extensions.py: the name of every microversion and extension.
- http/: what a handler is given and what it returns.
- routes/: the handlers.
- schemas/: the request bodies.
- app.py: the path of a request to its handler, through auth/.
- errors.py: the status and the body that an error gets.

reference/ builds the OpenAPI document, metrics/ the Prometheus metrics, and ui/ the fleet page.
"""
