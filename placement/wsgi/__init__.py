"""The service as a process under a WSGI server. Read it in this order:

- api.py: the module that a server loads.
- assembly.py: start-up, which builds the application from the configuration.
- middleware.py, request_log.py: the WSGI middleware around the application.
- logs.py: the set-up of logging.
- sweeper.py: the thread that releases expired leases.
- worker.py: a gunicorn worker class that slow clients cannot block.
"""
