"""A fault in the configuration is named with its file and line, and never with a password."""

import os
import re

import pytest

from placement.api.auth.policy import Policy
from placement.conf import loading, options
from placement.model.errors import SetupError
from placement.model.identity import Identity
from placement.wsgi import assembly, logs
from tests.support.processes import commands

SECRET = "hunter2"
URL = f"postgresql://me:{SECRET}@127.0.0.1/x"
CLEAN = f"""[placement_database]
connection = {URL}
max_pool_size = 7

[traits]
state_patterns = CUSTOM_A*,
    CUSTOM_B[0-9]
[api]
search_timeout = 2.5
"""
OPTIONS = {f"[{s}] {each.name}": (s, each) for s, found in options.list_opts() for each in found}


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def load(tmp_path, text):
    (tmp_path / "placement.conf").write_bytes(text.encode() if isinstance(text, str) else text)
    return loading.load(["placement.conf"], local_database=True)


def refusal(action):
    with pytest.raises(SetupError) as raised:
        action()
    assert not re.search(rf"{SECRET}|Location|Traceback|invalid literal", str(raised.value))
    return str(raised.value).removeprefix("The configuration cannot be used. ")


def bad_values(option):
    """Yield values that the option must refuse, each with words of the refusal."""
    yield "a$b", "Write $$ for a dollar sign"
    yield f"${option.name}", "Write $$ for a dollar sign"
    yield "1 # one", "Give the comment a line of its own"
    if "integer" in (kind := option.type.type_name):
        for value in "many", "1.5", "1,000", "10s", str(option.type.min - 1):
            yield value, f"is {value!r}, but must be a whole number of at least {option.type.min}"
        yield URL, "must be a whole number"
    elif "float" in kind:
        yield from ((e, "must be a number of at least 0.") for e in ("soon", "2,5", "-1", "nan"))
    elif "boolean" in kind:
        yield "perhaps", "is 'perhaps', but must be true or false."
    elif "list" in kind:
        for value in "A B", "A;B", "custom_a", "['A', 'B']":
            yield value, "in capitals"
    elif option.type.choices:
        yield "tigth", f"is 'tigth', but must be one of {', '.join(option.type.choices)}."


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_is_named_in_a_file_a_drop_in_and_a_variable(tmp_path, monkeypatch, name):
    section, option = OPTIONS[name]
    variable, drop_in = f"OS_{section}__{option.name}".upper(), tmp_path / "placement.conf.d/a.conf"
    drop_in.parent.mkdir()

    for value, words in bad_values(option):
        text = f"# ours\n[{section}]\n\n{option.name} = {value}\n\n"
        drop_in.write_text(f"[{section}]\n")  # oslo.config would blame this file
        said = {"placement.conf, line 4": refusal(lambda text=text: load(tmp_path, text))}
        drop_in.write_text(text)
        said["placement.conf.d/a.conf, line 4"] = refusal(lambda: load(tmp_path, CLEAN))
        monkeypatch.setenv(variable, value)
        said[f"${variable}"] = refusal(lambda: load(tmp_path, CLEAN))
        monkeypatch.delenv(variable)

        for place, message in said.items():
            assert message.startswith(f"{place}: {name} ") and words in message


def test_all_bad_values_are_named_at_once(tmp_path):
    text = "[placement_database]\nanswer_timeout = 9999999\n[limits]\nmax_hosts = 0"

    assert refusal(lambda: load(tmp_path, text)) == (
        "placement.conf, line 2: [placement_database] answer_timeout is '9999999', but must be a "
        "whole number of at least 0 and at most 2147483. placement.conf, line 4: [limits] "
        "max_hosts is '0', but must be a whole number of at least 1."
    )


SAVED = {
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "CRLF and trailing blanks": CLEAN.replace("\n", " \t\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "quotes": CLEAN.replace(URL, f'"{URL}"').replace("7\n", "'7'\n"),
    "everything indented": "    " + CLEAN.replace("\n", "\n    "),
    "options indented": re.sub(r"(?m)^(?!\[)", "\t", CLEAN),
    "an indented comment": CLEAN.replace("max_pool", "  # ours\nmax_pool"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=list(SAVED))
def test_a_file_as_people_save_it(tmp_path, text):
    settings = load(tmp_path, text).settings

    assert (settings.database.connection, settings.database.max_pool_size) == (URL, 7)
    assert settings.traits.state_patterns == ("CUSTOM_A*", "CUSTOM_B[0-9]")
    assert settings.search_timeout == 2.5


SECTION = "[placement_database]\n"
MALFORMED = {
    "no section": (f"\nconnection = {URL}\n\n", 2, "needs a section above it"),
    "a word alone": (f"{SECTION}{SECRET}\n", 2, "must be `name = value`"),
    "no equals sign": (f"{SECTION}connection {URL}\n", 2, "must be `name = value`"),
    "no name": (f"{SECTION}= {URL}\n", 2, "must be `name = value`"),
    "a wrapped URL": (f"{SECTION}connection = mysql://me:\n{SECRET}@h/x?a=b", 3, "`name = value`"),
    "a continued URL": (f"{SECTION}connection = mysql://me:\n  {SECRET}@h/x", 2, "on one line"),
    "an open bracket": (f"[api\nconnection = {URL}", 1, "must end with ]"),
    "one indented option": (f"{SECTION}max_retries = 1\n  connection = {URL}", 3, "its indent"),
    "one after base64": (f"{SECTION}max_retries = c2Vj==\n  pool_timeout=1", 3, "its indent"),
    "one after no value": (f"{SECTION}max_retries =\n  pool_timeout = 1", 3, "its indent"),
    "Latin-1": (f"{SECTION}# café\n".encode("latin-1"), 2, "Save the file as UTF-8"),
    "no value": (f"{SECTION}connection_parameters = {SECRET}", 2, "must be as in a=1&b=2"),
}


@pytest.mark.parametrize(("text", "line", "words"), MALFORMED.values(), ids=list(MALFORMED))
def test_a_malformed_line_is_named(tmp_path, text, line, words):
    message = refusal(lambda: load(tmp_path, text))

    assert f"placement.conf, line {line}: " in message and words in message


KEYSTONE = "[keystone_authtoken]\nauth_type = password\nauth_url = https://127.0.0.1\n"
AT_START_UP = {
    "a malformed URL": (f"{SECTION}connection = me:{SECRET}@host/x", "URL is malformed"),
    "a port": (f"{SECTION}connection = mysql://me:{SECRET}@127.0.0.1:99999/x", "1 to 65535"),
    "an @ and a ?": (f"{SECTION}connection = mysql://me:a@{SECRET}?b@127.0.0.1/x", "%40"),
    "no folder": (f"{SECTION}connection = sqlite:///absent/x.db", "cannot be opened"),
    "a strategy": ("[api]\nauth_strategy = tokn", "must be keystone, token or noauth2"),
    "its older place": ("[DEFAULT]\nauth_strategy = tokn", "must be keystone, token or noauth2"),
    "a proxy's flag": ("[oslo_middleware]\nenable_proxy_headers_parsing = 2", "true or false"),
    "a browser's": ("[cors]\nallowed_origin = https://a\nmax_age = 1h", "a whole number"),
    "the policy's": ("[oslo_policy]\nenforce_new_defaults = nope", "true or false"),
    "a comment after a path": ("[oslo_policy]\npolicy_file = policy.yaml  # ours", "a comment"),
    "a file for a folder": ("[oslo_policy]\npolicy_dirs = placement.conf", "Not a directory"),
    "a plugin": (f"{KEYSTONE}auth_type = pasword", "pasword could not be found"),
    "no scheme": (f"{KEYSTONE}auth_url = 127.0.0.1:5000", "must be a URL"),
    "no certificate": (f"{KEYSTONE}cafile = absent.pem", "cannot read absent.pem"),
    "a password": (f"{KEYSTONE}password = a${SECRET}", "Write $$"),
    "one that a request reads": (f"{KEYSTONE}service_token_roles_required = 2", "true or false"),
}


@pytest.mark.parametrize(("text", "words"), AT_START_UP.values(), ids=list(AT_START_UP))
def test_what_start_up_finds_is_named_too(tmp_path, text, words):
    synced = f"{text}\n{SECTION}sync_on_startup = true"
    *above, name = (each.partition(" ")[0] for each in text.split("\n"))

    message = refusal(lambda: assembly.assemble(load(tmp_path, synced)))

    assert message.startswith(f"placement.conf, line {len(above) + 1}: {above[0]} {name}")
    assert words in message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("debug = loud", "must be true or false"),
        ("log_file =\n  debug=true", "on one line"),
        ("log_dir = $absent/log", "Write $$"),
        ("max_logfile_count = all", "must be a whole number"),
        ("log_rotation_type = daily", "must be one of"),
        ("log_config_append = absent.ini", "absent.ini"),
    ],
)
def test_so_is_an_option_of_the_log(tmp_path, line, words):
    message = refusal(lambda: logs.set_up(load(tmp_path, f"[DEFAULT]\n{line}")))

    assert message.startswith(f"placement.conf, line 2: [DEFAULT] {line.split()[0]}")
    assert words in message


BAD_POLICIES = {
    "no YAML": ('# ours\n"admin_api": "role:admin', ", line 2: this is not YAML"),
    "a later line": ('# ours\n"a": "role:a"\n"b": "role:b" or "role:c"', ", line 3: this is not"),
    "no colon": ('"a": "role:a"\n"b" "role:b"\n\n# ours\n"c": "@"', ", line 2: this is not YAML"),
    "a bare @": ("# ours\nadmin_api: @", ", line 2: this is not YAML"),
    "a bare !": ("# ours\nadmin_api: !\n", ", line 2: the rule admin_api is blank"),
    "no rule": ("# ours\nadmin_api:", ", line 2: the rule admin_api is blank"),
    "a list": ("- role:admin", ": each line must have a name and a rule"),
    "no kind": ("\nadmin_api: admin", ", line 2: the rule admin_api cannot be understood"),
    "half a rule": ("admin_api: role:a or", ", line 1: the rule admin_api cannot be understood"),
    "a flag": ("admin_api: false", ", line 1: the rule admin_api cannot be understood"),
    "a circle": ("admin_api: rule:admin_api", ", line 1: the rule admin_api depends on itself"),
    "UTF-16": ("admin_api: role:a".encode("utf-16"), ", line 1: this is not UTF-8"),
}


@pytest.mark.parametrize("name", ["policy.yaml", "policy.d/ours.yaml"])
@pytest.mark.parametrize(("text", "words"), BAD_POLICIES.values(), ids=list(BAD_POLICIES))
def test_a_bad_policy_file_is_named(tmp_path, caplog, name, text, words):
    (tmp_path / "policy.d").mkdir()
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)

    assert refusal(lambda: Policy(load(tmp_path, "").oslo)).startswith(f"{tmp_path / name}{words}")
    assert caplog.text == ""


def test_a_policy_as_windows_saves_it_is_read_and_an_unknown_rule_gets_a_warning(tmp_path):
    text = '"admin_api": "role:boss or rule:absent"\r\n"service_api": ""\r\n"tenant_api": "!"\r\n'
    (tmp_path / "policy.yaml").write_text(text, "utf-8-sig")

    policy = Policy(load(tmp_path, "").oslo)

    assert "boss" in policy.named_roles()
    assert policy.warning == f"{tmp_path}/policy.yaml, line 1: there is no rule absent."


def test_a_rule_that_no_route_has_gets_a_warning(tmp_path):
    (tmp_path / "policy.yaml").write_text('"placement:resource_provider:list": "!"')

    assert Policy(load(tmp_path, "").oslo).warning == (
        f"{tmp_path}/policy.yaml, line 1: no route has the rule placement:resource_provider:list."
    )


@pytest.mark.parametrize("option", ["policy_file", "policy_dirs"])
def test_a_policy_path_that_is_left_empty_means_the_default_rules(tmp_path, caplog, option):
    policy = Policy(load(tmp_path, f"[oslo_policy]\n{option} =\n").oslo)

    assert policy.is_operator(Identity("ann", ("admin",), "project"))
    assert caplog.text == ""


GUNICORN = "gunicorn --bind 127.0.0.1:0 --no-control-socket placement.wsgi.api:application"
PROGRAMS = {
    "placement serve --bind 127.0.0.1:0": 1,
    "placement-manage db sync": 1,
    "placement-status upgrade check": 255,
    GUNICORN: 3,
    f"{GUNICORN} --preload": 3,
}


@pytest.mark.parametrize(("command", "status"), PROGRAMS.items())
def test_every_program_stops_with_the_place_and_no_traceback(tmp_path, command, status):
    (tmp_path / "placement.conf").write_text(f"{SECTION}connection = mysql:/me:{SECRET}@host/x")
    program, *words = command.split()

    done = commands.run(tmp_path, commands.BIN / program, *words)

    assert done.returncode == status
    assert f"{tmp_path}/placement.conf, line 2: [placement_database] connection: " in done.stderr
    assert "Traceback" not in done.stderr and SECRET not in done.stderr + done.stdout


def test_a_policy_file_that_the_locale_cannot_read_is_named(tmp_path, monkeypatch):
    (tmp_path / "policy.yaml").write_text("# café\n", "utf-8")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")

    done = commands.run(tmp_path, commands.BIN / "placement-status", "upgrade", "check", "--json")

    assert f"{tmp_path}/policy.yaml is not ASCII" in done.stdout
