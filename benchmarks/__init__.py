"""Times the service over HTTP on synthetic fleets, beside OpenStack Placement if it is at hand."""
