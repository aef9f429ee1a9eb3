"""The options that decide which libraries the service needs, read without importing any of them."""

from dataclasses import dataclass

from oslo_config import cfg

_KEYSTONE_SIGNS = ("auth_type", "auth_section", "auth_url", "www_authenticate_uri", "auth_uri")


@dataclass(frozen=True, slots=True)
class Switches:
    auth_strategy: str
    cors: bool
    proxy_headers: bool


def read_switches(conf: cfg.ConfigOpts) -> Switches:
    """`conf` must be a spare one: the libraries could not register these options on it again."""
    conf.register_opt(cfg.StrOpt("auth_strategy", deprecated_group="DEFAULT"), "api")
    conf.register_opts([cfg.StrOpt(name) for name in _KEYSTONE_SIGNS], "keystone_authtoken")
    conf.register_opt(cfg.ListOpt("allowed_origin"), "cors")
    conf.register_opt(cfg.BoolOpt("enable_proxy_headers_parsing"), "oslo_middleware")
    implied = "keystone" if any(conf.keystone_authtoken.values()) else "token"
    return Switches(
        auth_strategy=conf.api.auth_strategy or implied,
        cors=bool(conf.cors.allowed_origin),
        proxy_headers=bool(conf.oslo_middleware.enable_proxy_headers_parsing),
    )
