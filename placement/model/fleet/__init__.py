"""What the fleet has: `providers` with their `states`, `trait_changes`, `cpus` and `hardware`.

`maintenance` withholds hosts for a time. `overview` is the form in which operators read all that.
"""
