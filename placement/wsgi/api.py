"""The module that a WSGI server loads: placement.wsgi.api:application."""

import sys

from placement.conf.loading import load
from placement.model.error_text import one_line
from placement.wsgi.assembly import START_UP_ERRORS, start

_FAILED_TO_BOOT = 3  # after any other exit status, gunicorn would start the worker again for ever

try:
    application = start(load())
except START_UP_ERRORS as error:
    print(f"placement: {one_line(error)}", file=sys.stderr, flush=True)
    raise SystemExit(_FAILED_TO_BOOT) from None
