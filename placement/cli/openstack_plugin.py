"""The OpenStackClient plugin. `openstack` finds its commands in `openstack.placement_fleet.v1`."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from placement.client import Client

API_NAME = "placement_fleet"  # osc-placement already uses the name `placement`
API_VERSION_OPTION = "os_placement_fleet_api_version"
DEFAULT_API_VERSION = "1"
API_VERSIONS = (DEFAULT_API_VERSION,)


def build_option_parser(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """Return the parser unchanged. OpenStackClient requires this hook of every plugin."""
    return parser


def make_client(manager: Any, url: str | None = None) -> "Client":
    """Return a client on OpenStackClient's session, for `url` or else the catalog's endpoint."""
    from placement.client import Client

    if url:
        return Client(url, session=manager.session)
    return Client.from_session(
        manager.session, interface=manager.interface, region_name=manager.region_name
    )


def has_credentials(app: object) -> bool:
    """Return True if `app` is `openstack` with a cloud set by options, variables or clouds.yaml."""
    if not hasattr(app, "cloud"):
        return False
    settings = app.cloud.config | app.cloud.config.get("auth", {})
    return bool(settings.get("auth_url") or settings.get("endpoint"))
