"""Finding placement.conf and reading it, once."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oslo_config import cfg

from placement.conf import options
from placement.model import local
from placement.model.errors import SetupError
from placement.model.settings import Settings

FOLDER_VARIABLE = "OS_PLACEMENT_CONFIG_DIR"
SYSTEM_FOLDER = Path("/etc/placement")
FILE_NAME = "placement.conf"


@dataclass(frozen=True, slots=True)
class Configuration:
    settings: Settings
    oslo: cfg.ConfigOpts  # for the libraries that read sections of their own


def load(files: Sequence[str] = (), *, local_database: bool = False) -> Configuration:
    """Read `files`, the later over the earlier, or else the usual placement.conf.

    With `local_database`, an unset connection means SQLite in this host's data folder.
    """
    paths = list(files) or _usual_files()
    conf = cfg.ConfigOpts()
    for section, section_options in options.list_opts():
        conf.register_opts(section_options, group=section)
    try:
        conf([], project="placement", default_config_files=paths, default_config_dirs=[])
        if not conf.placement_database.connection:
            if not local_database:
                raise SetupError(
                    "[placement_database] connection is not set in "
                    f"{', '.join(paths) or SYSTEM_FOLDER / FILE_NAME}."
                )
            conf.set_override("connection", _local_database_url(), group="placement_database")
        return Configuration(options.read_settings(conf), conf)
    except (cfg.Error, OSError, UnicodeError) as error:
        raise SetupError(f"The configuration cannot be used: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, cfg.NoSuchOptError):  # its message would quote part of a password
        return "a value has a $ that names no option. Write $$ for a dollar sign."
    if isinstance(error, UnicodeError) or "\\ufeff" in str(error):
        return "save the file as UTF-8, without a byte order mark."
    return str(error)


def _usual_files() -> list[str]:
    """A folder that was asked for must hold the file. The system's need not."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return [str(Path(folder, FILE_NAME))]
    path = SYSTEM_FOLDER / FILE_NAME
    return [str(path)] if path.exists() else []


def _local_database_url() -> str:
    local.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return f"sqlite:///{local.database_path()}".replace("$", "$$")  # oslo.config expands $name
