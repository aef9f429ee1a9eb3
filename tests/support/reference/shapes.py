"""Writes placement/client/shapes.py from api-ref/openapi.json, by the names in shape_names.py."""

import json
import keyword
from pathlib import Path

from tests.support.reference.shape_names import OPEN_OBJECTS, SHAPES

ROOT = Path(__file__).parents[3]
FILE = ROOT / "placement/client/shapes.py"
_HEAD = '''\
# Written by `make api-ref` from api-ref/openapi.json and tests/support/reference/shape_names.py.
"""The JSON that the client sends and receives. The API reference says what each member means."""

from datetime import datetime
from typing import Any, NotRequired, TypedDict

Amounts = dict[str, int]  # by resource class
'''
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def source(document):
    """Return the module's text, with a TypedDict for each name and after those that it uses."""
    writer = _Writer(document)
    for name in SHAPES:
        writer.define(name)
    return "\n\n".join([_HEAD, *writer.classes.values()])


def committed_document():
    return json.loads((ROOT / "api-ref/openapi.json").read_bytes())


class _Writer:
    def __init__(self, document):
        self._document = document
        self.classes = {}  # the text of each, by name
        self._members = {}  # of each class, with those that it inherits
        # The document's objects have no names, so one inside another is known by its members.
        self._names = {}
        for name, shape in SHAPES.items():
            for place in () if shape.only else shape.places:
                for schema in self._schemas_at(place):
                    self._names.setdefault(frozenset(schema["properties"]), set()).add(name)

    def define(self, name):
        """Write the class unless it is written, and return its name."""
        if name in self.classes:
            return name
        shape = SHAPES[name]
        bases = [self.define(base) for base in shape.bases]
        inherited = {member for base in bases for member in self._members[base]}
        own = {k: v for k, v in self._annotations(shape).items() if k not in inherited}
        self._members[name] = {*inherited, *own}
        text = ""
        if keywords := {k: own.pop(k) for k in list(own) if keyword.iskeyword(k)}:
            # The syntax of a class has no room for a member such as `from`.
            bases.append(f"_{name}")
            pairs = ", ".join(f'"{k}": {v}' for k, v in keywords.items())
            text = f'_{name} = TypedDict("_{name}", {{{pairs}}})\n\n\n'
        text += f"class {name}({', '.join(bases) or 'TypedDict'}):\n"
        text += f'    """{"Part of" if shape.only else "As in"} `{shape.places[0]}`."""\n'
        lines = "".join(f"    {k}: {v}\n" for k, v in own.items())
        self.classes[name] = text + (lines and f"\n{lines}")
        return name

    def _annotations(self, shape):
        """Return each member's annotation, which admits what any of the shape's places has."""
        schemas = [(place, each) for place in shape.places for each in self._schemas_at(place)]
        types = {}
        for place, schema in schemas:
            for member in shape.only or schema["properties"]:
                found = self._types(schema["properties"][member], place, member)
                types.setdefault(member, []).extend(found)
        return {
            member: _union(found)
            if all(member in each["required"] for _, each in schemas)
            else f"NotRequired[{_union(found)}]"
            for member, found in types.items()
        }

    def _types(self, schema, place, member):
        """Yield the Python types of a schema. An enum is `str`, since a release may add values."""
        if schema.get("properties") == {}:
            return  # an empty map, whose type is that of the full one in another answer
        for alternative in schema.get("anyOf", ()):
            yield from self._types(alternative, place, member)
        kinds = schema.get("type", [])
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            if kind == "array":
                yield f"list[{_union(self._types(schema['items'], place, member))}]"
            elif kind == "object" and not {"properties", "propertyNames"} & schema.keys():
                named = OPEN_OBJECTS.get(member)
                yield self.define(named) if named else "dict[str, Any]"
            elif kind == "object" and "propertyNames" not in schema:
                yield self.define(self._name_of(schema, place, member))
            elif kind == "object":
                value = _union(self._types(schema["additionalProperties"], place, member))
                by_class = schema["propertyNames"].get("title") == "class"
                yield "Amounts" if by_class and value == "int" else f"dict[str, {value}]"
            elif kind == "string" and schema.get("format") == "date-time" and " body" in place:
                yield from ("datetime", "str")  # the client encodes a datetime
            else:
                yield _SCALARS[kind]

    def _name_of(self, schema, place, member):
        names = sorted(self._names.get(frozenset(schema["properties"]), ()))
        if len(names) > 1:  # their members differ in type
            first = {name: self._schemas_at(SHAPES[name].places[0])[0] for name in names}
            names = [name for name in names if _member_types(first[name]) == _member_types(schema)]
        if len(names) != 1:
            raise LookupError(f"`{member}` of `{place}` needs one name in shape_names.py: {names}")
        return names[0]

    def _schemas_at(self, place):
        method, path, part, *members = place.replace(".", " ").split()
        operation = self._document["paths"][path][method.lower()]
        message = operation["requestBody"] if part == "body" else operation["responses"][part]
        found = self._objects_in(message["content"]["application/json"]["schema"])
        for member in members:
            found = [e for outer in found for e in self._objects_in(outer["properties"][member])]
        return found

    def _objects_in(self, schema):
        """Return the objects with named members that a schema is, refers to, lists or maps to."""
        if "$ref" in schema:
            return [self._document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]]
        if "properties" in schema:
            return [schema] if schema["properties"] else []
        inner = schema.get("anyOf") or [schema.get("items") or schema["additionalProperties"]]
        return [found for each in inner for found in self._objects_in(each)]


def _member_types(schema):
    return {name: each.get("type") for name, each in schema["properties"].items()}


def _union(types):
    return " | ".join(sorted(dict.fromkeys(types), key="None".__eq__))


if __name__ == "__main__":
    FILE.write_text(source(committed_document()))
