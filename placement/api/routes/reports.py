"""Agents' reports: the handlers, and the parsing of a report."""

import dataclasses

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import REPORTERS, Json, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.routes import states
from placement.api.schemas.extended import ExportDecision, HostReport
from placement.model.descriptions.applying import Cpus, error_context
from placement.model.descriptions.reports import Report, ReportedExport, ReportedProvider
from placement.model.errors import Invalid
from placement.model.fleet.providers import Inventory
from placement.service.provider_side.reporting import (
    export_decisions,
    exports,
    pod_volumes,
    transaction,
)
from placement.service.reads.pools import pool_of_host

route = Routes(extension=extensions.REPORTS)

_RULE = "placement:reports"


@route(
    "GET /reports/settings",
    f"{_RULE}:settings",
    query=(Parameter("host", "The name of the host. It need not exist yet.", "compute-1"),),
)
def show_report_settings(call: Call) -> Reply:
    """Show the pool and the policies under which a host is to report."""
    if not (host := call.query().last("host")):
        raise Invalid("host: give the name of a host.")
    found = call.db.read_autocommit(pool_of_host, host)
    policies = {key: value for key, value in found.pool.settings.items() if key != "hosts"}
    return Reply(
        {"pool": found.pool.name or None, **policies, "similar_hosts": found.similar_hosts}
    )


@route("POST /reports", f"{_RULE}:create", allow=REPORTERS, body=Nested(HostReport))
def report_host(call: Call) -> Reply:
    """Report all the hardware that a host has now, and keep it up as a heartbeat does."""
    body = call.body()
    report, settings = _parse(body), call.settings
    done = call.db.read(transaction.outcome_if_done, report)
    outcomes = [
        call.write(transaction.take_in, report, done, body["reporter"], body["ttl"], settings)
    ]
    # In a transaction of their own, so that other hosts' writes to them hold up no hardware.
    if report.exports is not None:
        done = call.db.read(exports.outcome_if_done, report.host, report.exports)
        outcomes.append(done or call.write(exports.take_in, report.host, report.exports, settings))
        if volumes := call.db.read(pod_volumes.unused):
            outcomes.append(call.write(pod_volumes.delete, set(volumes)))
    return Reply(
        {
            "changes": [dataclasses.asdict(change) for each in outcomes for change in each.changes],
            "warnings": [line for each in outcomes for line in each.warnings],
            "waiting": outcomes[0].waiting,
            "settled": all(each.is_settled for each in outcomes),
        }
    )


@route(
    "PUT /resource_providers/{uuid}/export",
    "placement:resource_providers:export:update",
    body=Nested(ExportDecision),
)
def decide_export(call: Call, uuid: str) -> Reply:
    """Say whether a network export is the same space as another."""
    body = call.body_for_provider(uuid)
    said = body.get("separate", False), body.get("same_as")
    status = call.write(export_decisions.decide, uuid, *said, call.settings)
    return Reply(states.view(status))


def _parse(body: Json) -> Report:
    providers: dict[str, ReportedProvider] = {}
    host = body["providers"][0]["name"]
    for index, fields in enumerate(body["providers"]):
        with error_context(f"providers.{index}"):
            provider = _provider(fields)
            if provider.name in providers:
                raise Invalid(f"{provider.name} is reported twice.")
            if provider.parent not in (providers or [None]):
                raise Invalid("The first has no parent, and each other an earlier one.")
            if providers and not provider.name.startswith(f"{host}:"):
                raise Invalid(f"Its name must start with the host's name and a colon: {host}:")
        providers[provider.name] = provider
    every_cpu = [each.cpus for each in providers.values()]
    Cpus.checked([core for cpus in every_cpu for core in cpus.cores], ())
    mounted = body.get("exports")
    return Report(
        list(providers.values()), mounted and list(map(_export, mounted)), body.get("policy_error")
    )


def _provider(fields: Json) -> ReportedProvider:
    inventories = {
        name: amount and Inventory(**amount)
        for name, amount in fields.get("inventories", {}).items()
    }
    for name, each in inventories.items():
        if each and each.reserved > each.total:
            raise Invalid(f"{name}: reserved must not be greater than total.")
    given = fields.get("cpus", {})
    cpus, caches = (
        Cpus.checked(given.get("cores", ()), given.get("reserved", ())),
        given.get("caches", ()),
    )
    cache_of = {cpu: number for number, cache in enumerate(caches) for cpu in cache}
    if len(cache_of) < sum(map(len, caches)) or cache_of.keys() - cpus.ids:
        raise Invalid("caches: a CPU is listed twice, or is in no core.")
    if not (unusable := frozenset(given.get("unusable", ()))) <= cpus.reserved:
        raise Invalid("unusable: a CPU is not also reserved.")
    return ReportedProvider(
        fields["name"],
        fields.get("parent"),
        inventories,
        frozenset(fields.get("traits", ())),
        cpus.with_caches(cache_of),
        tuple(fields.get("gpu_ids", ())),
        {int(node): distance for node, distance in fields.get("distances", {}).items()},
        unusable,
    )


def _export(fields: Json) -> ReportedExport:
    lists: Json = {key: tuple(fields.get(key, ())) for key in ("aliases", "apart_from")}
    return ReportedExport(**fields | lists)
