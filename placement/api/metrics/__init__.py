"""Prometheus metrics.

multiprocess.py keeps each worker's counts in files, which wsgi/request_log.py fills. exposition.py
sums those files for a scrape, and adds the fleet's capacity and use.
"""
