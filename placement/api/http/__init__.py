"""What handlers are built from. Read it in this order:

- endpoints.py: how a route is declared, and the `Reply` that its handler returns.
- call.py: the `Call` that a handler is given.
- turns.py: when a request may run, which shares a worker between its callers.
- parameters.py, grammar.py, paging.py: a query string's keys, its values, and pagination.
- replies.py, streaming.py, spooling.py: how a `Reply` becomes bytes.
- explanation_view.py, keys.py: a view and the names that several layers share.
"""
