"""The entry points of the three programs.

- `placement`: main.py. Its command `serve` is in serve.py and server.py, and its other
  commands are in placement.cli and placement.agent.
- `placement-manage`: manage.py, with manage_db.py, manage_tokens.py and manage_moving.py.
- `placement-status`: status.py.

tool.py is the argument parser of the last two, and common.py has what all three share.
"""
