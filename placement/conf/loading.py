"""Finding placement.conf and reading it, once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from oslo_config import cfg

from placement.conf import options
from placement.conf.switches import Switches, read_switches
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
    switches: Switches

    def reread(self, register: Callable[[cfg.ConfigOpts], None]) -> cfg.ConfigOpts:
        """The same files, for a library whose options must be registered before they are read."""
        conf = cfg.ConfigOpts()
        register(conf)
        return _parse(conf, self.oslo.default_config_files)


def load(files: Sequence[str] = (), *, local_database: bool = False) -> Configuration:
    """Return the configuration in `files`, or else in the usual placement.conf.

    A later file overrides an earlier one, and the *.conf files in a folder FILE.d beside one of
    them are read last. With `local_database`, an unset connection means SQLite in this host's data
    folder.
    """
    paths = list(files) or usual_files()
    conf = cfg.ConfigOpts()
    for section, section_options in options.list_opts():
        conf.register_opts(section_options, group=section)
    with as_setup_errors():
        _parse(conf, paths)
        if not conf.placement_database.connection:
            if not local_database:
                raise SetupError(
                    "[placement_database] connection is not set in "
                    f"{', '.join(paths) or SYSTEM_FOLDER / FILE_NAME}."
                )
            conf.set_override("connection", _local_database_url(), group="placement_database")
        switches = read_switches(_parse(cfg.ConfigOpts(), paths))
        settings = replace(options.read_settings(conf), auth_strategy=switches.auth_strategy)
        return Configuration(settings, conf, switches)


@contextmanager
def as_setup_errors() -> Iterator[None]:
    """Turn an error in the configuration into a SetupError.

    oslo.config checks a value only when it is read, so each first read belongs in this block.
    """
    try:
        yield
    except (cfg.Error, OSError, UnicodeError) as error:
        raise SetupError(f"The configuration cannot be used: {_cause(error)}") from error


def _parse(conf: cfg.ConfigOpts, paths: list[str]) -> cfg.ConfigOpts:
    # These mean nothing here, but packaged files build other values from them, as $state_path.
    conf.register_opt(cfg.StrOpt("pybasedir", default=str(Path(__file__).parents[2])))
    conf.register_opt(cfg.StrOpt("state_path", default="$pybasedir"))
    drop_ins = [f"{path}.d" for path in paths or [str(SYSTEM_FOLDER / FILE_NAME)]]
    conf([], project="placement", default_config_files=paths, default_config_dirs=drop_ins)
    return conf


def _cause(error: Exception) -> str:
    if isinstance(error, cfg.NoSuchOptError):  # its message would quote part of a password
        return "a value has a $ that names no option. Write $$ for a dollar sign."
    if isinstance(error, UnicodeError) or "\\ufeff" in str(error):
        return "save the file as UTF-8, without a byte order mark."
    return str(error)


def usual_files() -> list[str]:
    """Return the placement.conf to read when no file is named, if there is one.

    A folder named in $OS_PLACEMENT_CONFIG_DIR must hold the file. /etc/placement need not.
    """
    if folder := os.environ.get(FOLDER_VARIABLE):
        return [str(Path(folder, FILE_NAME))]
    path = SYSTEM_FOLDER / FILE_NAME
    return [str(path)] if path.exists() else []


def _local_database_url() -> str:
    local.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return f"sqlite:///{local.database_path()}".replace("$", "$$")  # oslo.config expands $name
