"""`placement export` and `placement apply`, and the YAML files that they share.

Start with `commands`. For `apply`, `nodes` parses the YAML, `reading` turns it into a request, and
`report` prints the changes. For `export`, `writing` lays out the file. `names` shortens host names
for both.
"""
