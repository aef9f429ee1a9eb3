"""A token as people save it is read, and any other is named by its file and never shown."""

import socket

import pytest

from placement.client import Unauthorized
from tests.support.processes import commands

TOKEN = "ab12" * 16
SAVED = {
    "no line end": TOKEN.encode(),
    "a byte order mark and CRLF": f"{TOKEN}\r\n".encode("utf-8-sig"),
    "UTF-16": f"{TOKEN}\r\n".encode("utf-16"),
    "blanks": f"\n  {TOKEN}\t\N{NO-BREAK SPACE}\n\n".encode(),
    "the quotes of cmd.exe's echo": f'"{TOKEN}" \r\n'.encode(),
    "a comment": f"# for rack 1\n'{TOKEN}'\n".encode(),
}
REFUSED = {
    "empty": (b"", "The token file {} has no token."),
    "empty quotes": (b'""\n', "The token file {} has no token."),
    "two tokens": (f"{TOKEN}\n\n{TOKEN}\n".encode(), "{}, line 3: a token file must have only one"),
    "a role after it": (f"\n{TOKEN} admin".encode(), "{}, line 2: the token must be one word"),
    "a variable": (f"PLACEMENT_TOKEN={TOKEN}".encode(), "{}, line 1: the token must stand alone"),
    "not text": (TOKEN.encode() + b"\xff", "{}, line 1: this is not UTF-8"),
    "missing": (None, "Cannot read the token file {}: No such file"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_a_file_as_people_save_it(run, gateway, tmp_path, content):
    (path := tmp_path / "token").write_bytes(content)

    run(f"pool list --token-file {path}")

    assert gateway.requests[-1].headers["X-Auth-Token"] == TOKEN


@pytest.mark.parametrize("command", ["pool list", "agent --once", "agent"])
@pytest.mark.parametrize(("content", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_bad_file_is_named(attempt, gateway, tmp_path, command, content, words):
    path = tmp_path / "token"
    if content is not None:
        path.write_bytes(content)

    result = attempt(f"{command} --token-file {path}")

    assert (result.status, result.err.count("\n"), gateway.requests) == (1, 1, [])
    assert words.format(path) in result.err and TOKEN not in result.err


def test_a_token_in_the_wrong_place_or_form_is_not_shown(attempt, monkeypatch):
    as_file = attempt(f"pool list --token-file {TOKEN}").err
    monkeypatch.setenv("PLACEMENT_TOKEN", f"Bearer {TOKEN}")
    with_word = attempt("pool list").err

    assert "in place of a token file" in as_file
    assert "$PLACEMENT_TOKEN: the token must be one word" in with_word
    assert TOKEN not in as_file + with_word


def test_a_refusal_names_the_file_or_what_has_since_spoilt_it(client, gateway, tmp_path):
    (path := tmp_path / "token").write_text(TOKEN)
    gateway.revoked.add(TOKEN)

    with client.at(gateway.url, token_file=path) as other:
        with pytest.raises(Unauthorized, match=f"The token is from {path}"):
            other.list_pools()
        path.write_text("")
        with pytest.raises(Unauthorized, match=f"The token file {path} has no token"):
            other.list_pools()


def test_serve_keeps_its_token_when_an_editor_saves_it_and_says_when_it_replaces_one(tmp_path):
    path = tmp_path / ".local/share/placement" / socket.gethostname() / "admin-token"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"\xff")

    with commands.serving(tmp_path, "--workers=1") as server:
        path.write_text(token := path.read_text(), "utf-16")
    assert f"{path}, line 1: this is not UTF-8" in server.output

    with commands.serving(tmp_path, "--workers=1"):
        assert path.read_text("utf-16") == token
