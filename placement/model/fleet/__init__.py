"""What the fleet has: `providers` with their `states`, `trait_changes`, `cpus` and `hardware`.

`overview` is the form in which operators read all that.
"""
