"""Discovery of a host's disk and the network exports that it mounts, each counted once.

Start with `discovery`, which decides what counts. It uses `mounts` to parse the mount table,
`local` to tell the host's own disk, `exports` to name network exports, `identity` to find their
ids, and `probes` to measure sizes with a timeout.
"""
