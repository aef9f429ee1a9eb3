"""The module that a WSGI server loads: placement.wsgi.api:application."""

from placement.conf.loading import load
from placement.wsgi.assembly import start

application = start(load())
