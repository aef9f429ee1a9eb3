"""Finding the service and the credentials for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from placement.client.options import Tls
from placement.model import local
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from keystoneauth1.session import Session

LOCAL_URL = f"http://{local.DEFAULT_ADDRESS}"


def read_token(path: Path) -> str:
    try:
        token = path.expanduser().read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise SetupError(f"Cannot read the token file {path}: {error.strerror}.") from error
    if not token:
        raise SetupError(f"The token file {path} is empty.")
    return token


def local_token(url: str) -> str:
    """Return the token that `local_token_file` holds."""
    return read_token(local_token_file(url))


def local_token_file(url: str) -> Path:
    """Return the file with the admin token of the local `placement serve`.

    It raises SetupError for any other `url`, so that the token goes to no other server.
    """
    if url != LOCAL_URL:
        raise SetupError(f"There is no token for {url}. Set PLACEMENT_TOKEN, or give --token-file.")
    if not local.admin_token_path().exists():
        raise SetupError(
            "No service is set. Set PLACEMENT_URL and PLACEMENT_TOKEN, or OS_CLOUD, "
            "or start one here with `placement serve`."
        )
    return local.admin_token_path()


def has_keystone_login(session: "Session") -> bool:
    """Return True if the session signs in at Keystone, and does not just send a fixed secret."""
    from keystoneauth1.identity import BaseIdentityPlugin

    return isinstance(session.auth, BaseIdentityPlugin)


def cloud_session(cloud: str, url: str | None, tls: Tls, timeout: float) -> tuple["Session", str]:
    """Return a session for an entry of clouds.yaml, and `url` or else the cloud's endpoint."""
    try:
        import yaml
        from keystoneauth1.exceptions import ClientException
        from openstack import config, exceptions
    except ImportError as error:
        raise SetupError("clouds.yaml needs `pip install 'fleet-placement[openstack]'`.") from error

    overrides = {"cacert": tls.ca_file, "cert": tls.cert_file, "key": tls.key_file}
    given: dict[str, Any] = {key: path for key, path in overrides.items() if path}
    if tls.insecure:
        given["verify"] = False
    try:
        region = config.OpenStackConfig().get_one(cloud, api_timeout=timeout, **given)
        url = url or region.get_session_endpoint("placement")
        session = region.get_session()
    except (ClientException, exceptions.SDKException, yaml.YAMLError, OSError) as error:
        raise SetupError(f"Cloud {cloud}: {error}") from error
    if not url:
        raise SetupError(f"The catalog of cloud {cloud} has no placement service.")
    return session, url
