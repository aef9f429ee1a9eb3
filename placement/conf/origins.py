"""Where an option got its value. oslo.config knows no lines, and may name the wrong file."""

import os
from collections.abc import Iterable
from pathlib import Path

from oslo_config import cfg

from placement.conf import syntax
from placement.conf.syntax import Entry
from placement.model.errors import SetupError

DEFAULT = "DEFAULT"


def files_in(folder: Path) -> list[str]:
    """Return a folder's *.conf files by name. Unlike a glob, it fails if they cannot be listed."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise SetupError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return [str(folder / each) for each in names if each.endswith(".conf") and each[0] != "."]


def section_of(entry: Entry) -> str:
    """Return an entry's section as oslo.config spells it."""
    return entry.section if entry.section == DEFAULT else entry.section.lower()


class Origins:
    """All that a parsed configuration's files set."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        folders = (Path(each) for each in conf.default_config_dirs if os.path.exists(each))
        self.files = [*conf.default_config_files, *(e for f in folders for e in files_in(f))]
        self.entries = [each for path in self.files for each in syntax.entries(path)]

    def find(self, section: str, name: str, older: Iterable[tuple[str, str]] = ()) -> Entry | None:
        """Return the entry that is in force, also under an `older` section and name, if any is."""
        if (variable := f"OS_{section}__{name}".upper()) in os.environ:
            return Entry(f"${variable}", section, name, os.environ[variable])
        for wanted in (section, name), *older:
            if found := [each for each in self.entries if (section_of(each), each.name) == wanted]:
                return found[-1]
        return None

    def naming(self, section: str, *names: str) -> str:
        """Return the start of a message: those of the options that are set, each with its place.

        If none is, it is the section, with the files that have it.
        """
        found = filter(None, (self.find(section, name) for name in names))
        if named := " and ".join(map(naming, found)):
            return named
        places = [each.place for each in self.entries if section_of(each) == section]
        files = dict.fromkeys(each.rpartition(", line")[0] for each in places) or self.files
        return f"{', '.join(files)}: [{section}]".removeprefix(": ")


def naming(entry: Entry) -> str:
    return f"{entry.place}: [{section_of(entry)}] {entry.name}"
