"""Finding the service and the credentials for it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from placement.client.options import Tls
from placement.model import local, text_files
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from keystoneauth1.session import Session

LOCAL_URL = f"http://{local.DEFAULT_ADDRESS}"
_QUOTED = re.compile(r"""(["'`])(.*)\1""")
_LIKE_A_TOKEN = re.compile(r"[0-9a-f]{64}|gAAAA[\w=-]{60,}")  # the service's own, or Keystone's
_LABEL = re.compile(r"(export +)?(PLACEMENT_TOKEN|OS_TOKEN|token) *=|X-Auth-Token:", re.IGNORECASE)


def read_token(path: Path) -> str:
    """Return the token in a file, which may have blank lines and comments. No error shows it."""
    if _LIKE_A_TOKEN.fullmatch(str(path)) and not path.exists():
        raise SetupError("A token was given in place of a token file. Put it in $PLACEMENT_TOKEN.")
    lines = enumerate(text_files.read_text(path, "token file").split("\n"), 1)
    filled = [(number, line) for number, line in lines if line.strip()[:1] not in ("", "#")]
    if len(filled) > 1:
        place = text_files.at(path, filled[1][0])
        raise SetupError(f"{place}: a token file must have only one line, with the token.")
    if not (token := filled and clean_token(filled[0][1], text_files.at(path, filled[0][0]))):
        raise SetupError(f"The token file {path} has no token.")
    return token


def why_refused(path: Path) -> str:
    """Return a sentence on the file of a token that got a 401. It may have changed since."""
    try:
        if not path.is_fifo():  # which gives its content only once
            read_token(path)
    except SetupError as error:
        return str(error)
    return f"The token is from {path}."


def clean_token(text: str, place: str | None = None) -> str:
    """Return a token without the blanks and quotes around it, or raise SetupError for `place`."""
    token = quoted[2] if (quoted := _QUOTED.fullmatch(text.strip())) else text.strip()
    subject = f"{place}: the token" if place else "The token"
    if _LABEL.match(token):
        raise SetupError(f"{subject} must stand alone, without a name before it.")
    # Refused here, since the HTTP library would repeat the token in its error message.
    if not re.fullmatch(r"[!-~]*", token):
        raise SetupError(f"{subject} must be one word of printable ASCII characters.")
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
