"""Resource classes."""

from placement.api.reference import sample_fleet
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, choice, record, symbol, text
from placement.api.routes import classes
from placement.model.errors import Conflict, Invalid

area = Area(
    "Resource classes",
    "A resource class is a kind of thing that can be counted, such as `VCPU` or `DISK_GB`. The "
    "standard ones are fixed, and the name of any other starts with `CUSTOM_`.",
    meanings={"name": "The name of the class.", "resource_classes": "Every class."},
)

_NAME = sample_fleet.NEW_CLASS
_CLASS = record(
    name=symbol(_NAME, "class"),
    links=array(record(rel=choice("self"), href=text(f"/resource_classes/{_NAME}"))),
)
_STANDARD = "The class is a standard one."

area.describe(
    classes.list_classes, Answer(200, "The classes.", record(resource_classes=array(_CLASS)))
)
area.describe(
    classes.create_class,
    Answer(201, "Created.", location=True),
    errors={Conflict: "The class exists."},
    example={"name": _NAME},
)
area.describe(classes.show_class, Answer(200, "The class.", _CLASS))
area.describe(
    classes.ensure_class,
    Answer(201, "Created.", location=True),
    Answer(204, "It existed already.", location=True),
)
area.describe(
    classes.rename_class,
    Answer(200, "The class, under its new name.", _CLASS),
    errors={Invalid: _STANDARD, Conflict: "Another class has the new name."},
    example={"name": "CUSTOM_FLOATING_LICENSE"},
)
area.describe(
    classes.delete_class,
    Answer(204, "Deleted."),
    errors={Invalid: _STANDARD, Conflict: "A provider has an inventory of the class."},
)
