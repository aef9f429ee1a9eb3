"""GET /allocation_candidates, and its explanation.

handlers.py has the routes. They parse the query string with query.py, and render the candidates
with view.py.
"""
