"""The application, built in the test's own process."""

import dataclasses
import functools

from oslo_config import cfg

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.api.auth.policy import Policy
from placement.model.settings import DatabaseSettings, Settings


def settings_for(url, **overrides):
    """An override names a field of Settings or of one of its sections, as in `max_groups=2`."""
    settings = Settings(DatabaseSettings(url), auth_strategy="noauth2")
    for option, value in overrides.items():
        change = {option: value}
        if not hasattr(settings, option):
            sections = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
            (name,) = [name for name, section in sections.items() if hasattr(section, option)]
            change = {name: dataclasses.replace(sections[name], **change)}
        settings = dataclasses.replace(settings, **change)
    return settings


@functools.cache
def default_policy():
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[])
    return Policy(conf)


def build_app(settings, database):
    authenticator = (
        authenticators.token(database)
        if settings.auth_strategy == "token"
        else authenticators.noauth2
    )
    return create_app(settings, database, authenticator, default_policy())
