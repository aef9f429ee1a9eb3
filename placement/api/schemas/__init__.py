"""Request bodies, as marshmallow schemas. Read them in this order:

- fields.py: the types of the values.
- core.py: the bodies of the OpenStack Placement API, at the newest microversion.
- legacy.py: those of older microversions, each with a converter to the newest.
- extended.py, maintenance.py and pods.py: the bodies of the extensions.
- bodies.py: how a request's body is validated against its microversion's schema.
"""
