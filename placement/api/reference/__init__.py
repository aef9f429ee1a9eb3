"""The API reference: an OpenAPI document, its page and the version history.

Paths, parameters, bodies, policy rules and versions come from the route table. The rest is written
in `areas/`, one file for each area, listed in `areas/__init__.py`. To describe a new route:

    area = Area("Pools", "What the area is about.", meanings={"hosts": "A host list."})
    POOL = record(name=text("pinned"), hosts=text("compute-[1-8]"), note=optional(text("new")))

    area.describe(
        pools.replace_pool,  # the handler
        Answer(200, "The pool.", POOL),  # one for each status of success
        errors={Conflict: "A host is in another pool."},  # beyond those in `common.py`
        example={"hosts": "compute-[1-8]"},  # of the request body, if there is one
    )

json_schema.py has the parts that answers are made of. A field or path placeholder is described by
the entry for its name in the route's `meanings`, the area's, or `descriptions.MEANINGS`. The tests
check each answer that they get against the result. A route or parameter that has an `extension` is
marked as one.

The example must work on etc/fleet.yaml. If it needs a query, another path or another example before
it, say so in examples.py. Then run `make api-ref`, which also records the service's answers in
answers.json. It writes the client's types too, by the names in
tests/support/reference/shape_names.py.

To follow how the document is built, read document.py, operations.py and request_bodies.py.
microversions.py and members.py mark what each version has, curl.py writes the commands, and page.py
renders the HTML.
"""
