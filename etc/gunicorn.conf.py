"""Copy this to /etc/placement/, and run: gunicorn --config /etc/placement/gunicorn.conf.py"""

wsgi_app = "placement.wsgi.api:application"
proc_name = "placement"

# Plain HTTP. To serve other hosts, put a TLS proxy in front, or set certfile and keyfile.
bind = "127.0.0.1:8778"

# About one worker for each core that the service may use.
workers = 4

# gunicorn's threaded worker, changed so that slow or idle clients cannot block it.
worker_class = "placement.wsgi.worker.Worker"
threads = 4

# Seconds that an idle connection stays open. Keep it above your load balancer's own time.
keepalive = 620

# Start-up, with its wait for the database, then runs once and outside the workers' timeout.
# A changed placement.conf needs a restart, not a HUP.
preload_app = True

# Candidates queries are long. This is the most that gunicorn allows, short of no limit.
limit_request_line = 8190

# The socket would go in the home folder, which a service account may not be able to write.
control_socket_disable = True
