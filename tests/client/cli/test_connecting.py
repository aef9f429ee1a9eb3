"""Which service gets which token, and over what."""

import json
import threading

import pytest
from keystoneauth1.session import Session
from keystoneauth1.token_endpoint import Token
from werkzeug.serving import make_server, make_ssl_devcert

from placement.client import Client, Retries, Tls, Unreachable, discovery
from placement.model import local
from placement.model.errors import SetupError


@pytest.fixture
def everything_set(gateway, monkeypatch, tmp_path):
    """Each source has a token of its own."""
    monkeypatch.setattr(discovery, "LOCAL_URL", gateway.url)
    local.data_folder().mkdir(parents=True)
    local.admin_token_path().write_text("local\n")
    cloud = {"auth_type": "admin_token", "auth": {"endpoint": gateway.url, "token": "cloud"}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"lab": cloud}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))


SOURCES = {
    "nothing set means the local server": ({}, {}, "local"),
    "a cloud comes before that": ({"OS_CLOUD": "lab"}, {}, "cloud"),
    "a token comes before that": ({"OS_CLOUD": "lab", "PLACEMENT_TOKEN": "set"}, {}, "set"),
    "a token as an argument wins": ({"PLACEMENT_TOKEN": "set"}, {"token": "given"}, "given"),
    "a cloud as an argument wins": ({"PLACEMENT_TOKEN": "set"}, {"cloud": "lab"}, "cloud"),
}


@pytest.mark.usefixtures("everything_set")
@pytest.mark.parametrize(("variables", "arguments", "token"), SOURCES.values(), ids=list(SOURCES))
def test_sources_in_order(gateway, monkeypatch, variables, arguments, token):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    Client.from_environment(**arguments).versions()

    assert gateway.requests[-1].headers["X-Auth-Token"] == token


@pytest.mark.usefixtures("everything_set")
def test_the_local_token_goes_to_no_other_address(idle_socket, monkeypatch):
    monkeypatch.setenv("PLACEMENT_URL", idle_socket[1])

    with pytest.raises(SetupError, match="no token for"):
        Client.from_environment()


@pytest.mark.usefixtures("everything_set")
def test_an_unknown_cloud_is_named():
    with pytest.raises(SetupError, match="Cloud other"):
        Client.from_environment(cloud="other")


def test_a_keystoneauth_session(gateway):
    client = Client.from_session(Session(Token(gateway.url, "admin")))

    assert client.create_provider("host")["name"] == "host"
    assert not client.has_trait("CUSTOM_NONE")


@pytest.mark.parametrize(
    ("url", "token", "message"),
    [
        ("host:8778", "secret", "not a URL"),
        ("http://host:port", "secret", "not a URL"),
        ("http://me:secret@host", None, "password"),
        ("http://host", "secret\nmore", "one word"),
    ],
)
def test_bad_settings_are_refused_without_showing_the_secret(url, token, message):
    with pytest.raises(SetupError, match=message) as raised:
        Client(url, token)

    assert "secret" not in str(raised.value)


def test_tls(api, tmp_path):
    certificate, key = make_ssl_devcert(str(tmp_path / "tls"), host="localhost")
    server = make_server("127.0.0.1", 0, api.app, ssl_context=(certificate, key))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()

    def providers(host, **tls):
        url = f"https://{host}:{server.port}"
        return Client(url, "admin", tls=Tls(**tls), retries=Retries(1)).list_providers()

    try:
        assert providers("localhost", ca_file=certificate) == []
        with pytest.warns(Warning, match="Unverified"):
            assert providers("127.0.0.1", insecure=True) == []
        with pytest.raises(Unreachable, match="certificate verify failed"):
            providers("localhost")
        with pytest.raises(Unreachable, match="mismatch"):
            providers("127.0.0.1", ca_file=certificate)
        with pytest.raises(SetupError, match="absent"):
            providers("localhost", ca_file=str(tmp_path / "absent"))
    finally:
        server.shutdown()
