"""Finding placement.conf and reading it, at start-up."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from oslo_config import cfg

from placement.conf import options, spelling, values
from placement.conf.origins import Origins, naming
from placement.model import local
from placement.model.errors import SetupError
from placement.model.settings import Settings

FOLDER_VARIABLE = "OS_PLACEMENT_CONFIG_DIR"
SYSTEM_FOLDER = Path("/etc/placement")
FILE_NAME = "placement.conf"
# Any of these in [keystone_authtoken] makes `keystone` the default auth_strategy.
_KEYSTONE_OPTIONS = ("auth_type", "auth_section", "auth_url", "www_authenticate_uri", "auth_uri")

Register = Callable[[cfg.ConfigOpts], None]  # registers some options


@dataclass(frozen=True, slots=True)
class Configuration:
    settings: Settings
    oslo: cfg.ConfigOpts  # for the libraries that read sections of their own
    uses_cors: bool
    uses_proxy_headers: bool

    def reread(self, register: Register) -> cfg.ConfigOpts:
        """Return the same files parsed again, with the options that `register` adds.

        oslo.log's options must be registered before parsing, and only the server should load them.
        """
        paths = self.oslo.default_config_files
        # First apart: for a bad value of an option that a command line could give, parsing exits.
        values.check(_parse(paths, partial(_register_for_files, register)))
        return _parse(paths, register)


def load(files: Sequence[str] = (), *, local_database: bool = False) -> Configuration:
    """Return the configuration in `files`, or else in the usual placement.conf.

    A later file overrides an earlier one, and the *.conf files in a folder FILE.d beside one of
    them are read last. With `local_database`, an unset connection means SQLite in this host's data
    folder.
    """
    paths = list(files) or usual_files()
    conf = _parse(paths, _register_own_options)
    origins = Origins(conf)
    spelling.check(origins.entries)
    values.check(conf)
    if not conf.placement_database.connection:
        if not local_database:
            raise SetupError(
                "[placement_database] connection is not set in "
                f"{', '.join(paths) or SYSTEM_FOLDER / FILE_NAME}."
            )
        conf.set_override("connection", _local_database_url(), group="placement_database")
    # Parsed apart: a library cannot register an option that is already on `conf`.
    values.check(switches := _parse(paths, _register_switches))
    implied = "keystone" if any(switches.keystone_authtoken.values()) else "token"
    settings = options.read_settings(conf)
    return Configuration(
        replace(
            settings,
            auth_strategy=switches.api.auth_strategy or implied,
            database=replace(settings.database, origin=_origin_of_database(origins)),
        ),
        conf,
        uses_cors=bool(switches.cors.allowed_origin),
        uses_proxy_headers=bool(switches.oslo_middleware.enable_proxy_headers_parsing),
    )


def _origin_of_database(origins: Origins) -> str:
    found = (origins.find("placement_database", e) for e in ("connection", "connection_parameters"))
    return " and ".join(naming(each) for each in found if each and each.value)


def _register_own_options(conf: cfg.ConfigOpts) -> None:
    for section, section_options in options.list_opts():
        conf.register_opts(section_options, group=section)


def _register_switches(conf: cfg.ConfigOpts) -> None:
    """Register the options that decide which libraries are needed, without importing those."""
    conf.register_opt(cfg.StrOpt("auth_strategy", deprecated_group="DEFAULT"), "api")
    conf.register_opts([cfg.StrOpt(name) for name in _KEYSTONE_OPTIONS], "keystone_authtoken")
    conf.register_opt(cfg.ListOpt("allowed_origin"), "cors")
    conf.register_opt(cfg.BoolOpt("enable_proxy_headers_parsing"), "oslo_middleware")


def _register_for_files(register: Register, conf: cfg.ConfigOpts) -> None:
    """Register the options that `register` does, but none for a command line."""
    register(original := cfg.ConfigOpts())
    for group, option in values.registered(original):
        conf.register_opt(option, group)


def _parse(paths: list[str], register: Register) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    register(conf)
    # These mean nothing here, but packaged files build other values from them, as $state_path.
    conf.register_opt(cfg.StrOpt("pybasedir", default=str(Path(__file__).parents[2])))
    conf.register_opt(cfg.StrOpt("state_path", default="$pybasedir"))
    drop_ins = [f"{path}.d" for path in paths or [str(SYSTEM_FOLDER / FILE_NAME)]]
    conf([], project="placement", default_config_files=paths, default_config_dirs=drop_ins)
    return conf


def usual_files() -> list[str]:
    """Return the placement.conf to read when no file is named, if there is one.

    A folder named in $OS_PLACEMENT_CONFIG_DIR must hold the file. /etc/placement need not.
    """
    if folder := os.environ.get(FOLDER_VARIABLE):
        if _is_absent(path := Path(folder, FILE_NAME).expanduser()):
            raise SetupError(
                f"${FOLDER_VARIABLE} is {folder}, which is no folder with {FILE_NAME}."
            )
        return [str(path)]
    return [] if _is_absent(path := SYSTEM_FOLDER / FILE_NAME) else [str(path)]


def _is_absent(path: Path) -> bool:
    try:
        return not path.exists()
    except PermissionError:  # which reading it will report
        return False


def _local_database_url() -> str:
    try:
        local.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make {local.data_folder()}: {error.strerror}.") from error
    return f"sqlite:///{local.database_path()}".replace("$", "$$")  # oslo.config expands $name
