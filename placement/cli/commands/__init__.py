"""The operators' commands, one module for each subject, to be read in any order.

Each serves both `placement` and `openstack placement`. A command's docstring is its `--help` text.
`classes` is the shortest example, and `placement.cli.bases` has the base classes.
"""
