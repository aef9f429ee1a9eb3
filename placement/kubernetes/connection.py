"""Connecting to the API server, with what lightkube needs to work on the clusters that exist."""

import json
import ssl
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import httpx2
import lightkube
import yaml
from lightkube.config.client_adapter import ConnectionParams, ExecAuth
from lightkube.config.models import NameValue, UserExec

from placement.model.errors import SetupError

_MALFORMED = AttributeError, KeyError, TypeError, ValueError  # as lightkube fails on a bad file
_EXEC_V1 = "client.authentication.k8s.io/v1"


def connect(kubeconfig: Path | None, silence: float) -> lightkube.Client:
    """Return a client whose watches break after so many seconds of `silence`."""
    try:
        api = lightkube.Client(lightkube.KubeConfig.from_file(kubeconfig) if kubeconfig else None)
        options = ConnectionParams().httpx_params(api.config)
    except (lightkube.ConfigError, OSError, yaml.YAMLError, *_MALFORMED) as error:
        cause = "it is not a whole kubeconfig" if isinstance(error, _MALFORMED) else error
        raise SetupError(f"Cannot use {kubeconfig or 'a kubeconfig'}: {cause}") from error
    # Python 3.13 sets this flag, and older clusters' authorities lack extensions that it demands.
    options["verify"].verify_flags &= ~ssl.VERIFY_X509_STRICT
    if isinstance(options["auth"], ExecAuth) and api.config.user and api.config.user.exec:
        options["auth"] = _Plugin(api.config.user.exec)
    # lightkube has options for none of this, and a transport of our own would ignore proxies.
    api._client._client = httpx2.Client(**options, event_hooks={"response": [_split_at_newlines]})
    api._client._watch_timeout.read = silence
    return api


class _Plugin(ExecAuth):
    """An exec plugin of any version. lightkube knows no v1, which answers as v1beta1 does."""

    def __init__(self, plugin: UserExec) -> None:
        version = plugin.apiVersion
        asked = {"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": False}}
        env = [*(plugin.env or ()), NameValue("KUBERNETES_EXEC_INFO", json.dumps(asked))]
        known = f"{version}beta1" if version == _EXEC_V1 else version
        super().__init__(UserExec(known, plugin.command, env, plugin.args))
        self._command = plugin.command

    def sync_auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        try:
            yield from super().sync_auth_flow(request)
        except _MALFORMED as error:
            raise lightkube.ConfigError(f"{self._command} has printed no token") from error


def _split_at_newlines(response: Any) -> None:
    """Keep a watch's events whole. httpx also splits at U+0085, which JSON text may hold."""

    def lines() -> Iterator[bytes]:
        rest = b""
        for chunk in response.iter_bytes():
            *whole, rest = (rest + chunk).split(b"\n")
            yield from whole
        yield from filter(None, [rest])

    response.iter_lines = lines
