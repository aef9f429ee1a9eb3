"""`placement topology`, and the files from which it reads a map of racks, blocks or switches.

Start with `commands`. `reading` tells a file's format. `slurm` and `sheets` turn theirs into
entries, which `entries` gathers into a map. `columns` finds which of a sheet's columns are levels.
"""
