"""Who may do what: the rules, their defaults, and the check that each request gets once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oslo_config import cfg
from oslo_policy import policy
from werkzeug.exceptions import Forbidden

from placement.api import routes
from placement.api.endpoints import Endpoint
from placement.model.identity import Identity

_SCOPES = ["project"]
# name: (check, description)
_BASE_RULES = {
    "service_api": ("role:service", "Another service."),
    "admin_or_service_api": ("role:admin or role:service", "An operator or another service."),
    "project_reader_api": (
        "role:reader and project_id:%(project_id)s",
        "A reader of the project in question.",
    ),
    "admin_or_project_reader_or_service_api": (
        "role:admin or rule:project_reader_api or role:service",
        "An operator, another service, or a reader of the project in question.",
    ),
}


def default_rules() -> Iterator[policy.RuleDefault]:
    yield policy.RuleDefault("admin_api", "role:admin", "An operator.", scope_types=_SCOPES)
    for name, (check, description) in _BASE_RULES.items():
        # With [oslo_policy] enforce_new_defaults off, an admin passes these too.
        older = policy.DeprecatedRule(
            name, "role:admin", deprecated_reason="Roles replace it.", deprecated_since="W"
        )
        yield policy.RuleDefault(name, check, description, deprecated_rule=older)
    by_rule: dict[str, list[Endpoint]] = {}
    for endpoint in routes.ALL:
        if endpoint.rule:
            by_rule.setdefault(endpoint.rule, []).append(endpoint)
    for name, endpoints in by_rule.items():
        yield policy.DocumentedRuleDefault(
            name,
            endpoints[0].allow,
            endpoints[0].summary,
            list(_operations(endpoints)),
            scope_types=_SCOPES,
        )


def _operations(endpoints: Iterable[Endpoint]) -> Iterator[Any]:
    for method, path in dict.fromkeys((each.method, each.path) for each in endpoints):
        yield {"method": method, "path": path}


class Policy:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._enforcer = policy.Enforcer(conf)
        self._enforcer.suppress_default_change_warnings = True
        self._enforcer.register_defaults(list(default_rules()))
        self._enforcer.load_rules()

    def require(self, rule: str, identity: Identity, target: Mapping[str, Any]) -> None:
        own = {"project_id": identity.project_id, "user_id": identity.user_id}
        credentials: dict[str, Any] = own | {
            "roles": identity.roles,
            "domain_id": identity.domain_id,
            "system_scope": identity.system_scope,
        }
        if not self._enforcer.enforce(rule, own | dict(target), credentials):
            raise Forbidden(f"Policy does not allow {rule} to these credentials.")
