"""`placement compare`, which reads two running services and reports how their answers differ.

Read it in this order:

- `command` has the options and prints the report.
- `comparison` chooses the requests, and finds the differences between two answers.
- `services` sends a GET, and puts the answer in a form that can be compared.
- `known` recognises the deliberate differences from OpenStack Placement.
- `access_log` finds the GETs in a log.
"""
