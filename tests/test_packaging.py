import configparser
from importlib.metadata import EntryPoint
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def test_every_package_in_the_tree_is_listed():
    found = {
        ".".join([package, *module.parent.relative_to(ROOT / folder).parts])
        for package, folder in (("placement", "placement"), ("placement.migrations", "migrations"))
        for module in (ROOT / folder).rglob("*.py")
    }

    assert sorted(SETUP["options"]["packages"].split()) == sorted(found)


def test_every_entry_point_loads():
    for group, lines in SETUP["options.entry_points"].items():
        for line in lines.strip().splitlines():
            name, target = map(str.strip, line.split("="))
            assert EntryPoint(name, target, group).load()
