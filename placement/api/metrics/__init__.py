"""Prometheus metrics.

multiprocess.py gives each worker files for its counts, which wsgi/request_log.py fills.
exposition.py sums those files for a scrape, and adds the fleet's capacity and use.
"""
