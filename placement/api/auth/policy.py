"""Who may do what: the rules, their defaults, and the check that each request gets once."""

import dataclasses
import functools
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from oslo_config import cfg
from oslo_policy import policy
from werkzeug.exceptions import Forbidden

from placement.api import routes
from placement.api.auth import policy_files
from placement.api.http.endpoints import Endpoint
from placement.conf import values
from placement.model.identity import ANYONE, Identity, Owner

_SCOPES = ["project"]
# A decision costs as much as a query, so it is cached. An edited policy file applies after this.
_DECISION_SECONDS = 2
# Roles that OpenStack does not define. In a cloud's Keystone, such a name may mean anything.
_OWN_ROLES = {
    "scheduler": "Reads, claims and releases.",
    "agent": "Reads, and reports its own hosts.",
    "monitor": "Reads the metrics.",
    "tenant": "Schedules, releases and reads for its own project alone.",
}
_NOBODY = "\0"  # a project and a user that no caller is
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


def default_rules() -> list[policy.RuleDefault]:
    """Return every rule with its default. oslo.policy's tools call this through an entry point."""
    return [*_base_rules(), *_route_rules()]


def _base_rules() -> Iterator[policy.RuleDefault]:
    yield policy.RuleDefault("admin_api", "role:admin", "An operator.", scope_types=_SCOPES)
    for role, description in _OWN_ROLES.items():
        yield policy.RuleDefault(f"{role}_api", f"role:{role} and issuer:placement", description)
    for name, (check, description) in _BASE_RULES.items():
        # With [oslo_policy] enforce_new_defaults off, an admin passes these too.
        older = policy.DeprecatedRule(
            name, "role:admin", deprecated_reason="Roles replace it.", deprecated_since="W"
        )
        yield policy.RuleDefault(name, check, description, deprecated_rule=older)


def _route_rules() -> Iterator[policy.RuleDefault]:
    by_rule: dict[str, list[Endpoint]] = {}
    for endpoint in routes.ALL:
        if endpoint.rule:
            by_rule.setdefault(endpoint.rule, []).append(endpoint)
    for name, endpoints in by_rule.items():
        requests = dict.fromkeys((each.method, each.path) for each in endpoints)
        yield policy.DocumentedRuleDefault(
            name,
            endpoints[0].allow,
            endpoints[0].summary,
            [{"method": method, "path": path} for method, path in requests],
            scope_types=_SCOPES,
        )


class Policy:
    """oslo.policy's enforcer, with a short-lived cache of its decisions."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        rules = default_rules()
        with values.checked(conf):
            self._enforcer = policy_files.enforcer(conf)
            warnings = policy_files.check(conf, {each.name: each.check_str for each in rules})
            self._enforcer.suppress_default_change_warnings = True
            self._enforcer.register_defaults(rules)
            self._enforcer.load_rules()
        self.warning = " ".join(warnings) or None
        self._cached_decision = functools.lru_cache(maxsize=1024)(self._decide)

    def require(self, rule: str, identity: Identity, target: Mapping[str, Any]) -> None:
        """Raise Forbidden unless `rule` allows `identity` to act on `target`."""
        if not self._allows(rule, identity, target):
            raise Forbidden(f"Policy does not allow {rule} to these credentials.")

    def owner(self, endpoint: Endpoint, identity: Identity) -> Owner:
        """Return whose consumers a caller whom the endpoint admits may see or change through it.

        A tenant is kept to its project on every route. On an extension, so is a caller whom the
        rule would refuse for a consumer of another project, and likewise for another user.
        """
        allows = functools.partial(self._allows, identity=identity, target={})
        is_tenant, to_project, to_user = self.is_tenant(identity), False, False
        others = {"project_id": _NOBODY, "user_id": _NOBODY}
        if (rule := endpoint.rule) and endpoint.extension and not allows(rule, target=others):
            to_user = not allows(rule, target={"user_id": _NOBODY})
            to_project = not (to_user and allows(rule, target={"project_id": _NOBODY}))
        if not (is_tenant or to_project or to_user):
            return ANYONE
        project_id = (identity.project_id or "") if is_tenant or to_project else None
        return Owner(project_id, identity.user_id if to_user else None)

    def is_tenant(self, identity: Identity) -> bool:
        return self._allows("tenant_api", identity, {}) and not any(
            self._allows(rule, identity, {}) for rule in ("admin_or_service_api", "scheduler_api")
        )

    def is_operator(self, identity: Identity) -> bool:
        return self._allows("admin_or_service_api", identity, {})

    def named_roles(self) -> set[str]:
        """Return the roles that some rule names, in lower case."""
        checks = " ".join(map(str, self._enforcer.rules.values()))
        return set(re.findall(r"\brole:([^\s()]+)", checks.lower()))

    def allows_only_as_agent(
        self, rule: str, identity: Identity, target: Mapping[str, Any]
    ) -> bool:
        """Return whether a caller whom `rule` allows would be refused without the role agent."""
        others = tuple(role for role in identity.roles if role.lower() != "agent")
        if others == identity.roles:
            return False
        return not self._allows(rule, dataclasses.replace(identity, roles=others), target)

    def _allows(self, rule: str, identity: Identity, target: Mapping[str, Any]) -> bool:
        period = int(time.monotonic() / _DECISION_SECONDS)
        return self._cached_decision(rule, identity, tuple(target.items()), period)

    def _decide(
        self, rule: str, identity: Identity, target: tuple[tuple[str, Any], ...], period: int
    ) -> bool:
        """Return oslo.policy's decision. `period` is only part of the cache key, to expire it."""
        own = {"project_id": identity.project_id, "user_id": identity.user_id}
        return bool(self._enforcer.enforce(rule, own | dict(target), dataclasses.asdict(identity)))
