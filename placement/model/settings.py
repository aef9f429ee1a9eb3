"""The configuration, read once at start-up. placement.conf takes its defaults from here."""

from dataclasses import dataclass, field

from placement.model.errors import LimitExceeded
from placement.model.requests.scheduling import Strategy

NO_OWNER = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True, slots=True)
class DatabaseSettings:
    connection: str
    connection_parameters: str = ""
    connection_recycle_time: int = 3600
    max_pool_size: int = 5
    max_overflow: int = 50
    pool_timeout: int = 30
    answer_timeout: int = 10
    idle_transaction_timeout: int = 30
    max_retries: int = 10
    retry_interval: int = 10
    connection_debug: int = 0
    sync_on_startup: bool = False
    origin: str = field(default="", compare=False)  # where the URL is set, for error messages


@dataclass(frozen=True, slots=True)
class PlacementSettings:
    randomize_allocation_candidates: bool = False
    max_allocation_candidates: int = -1
    incomplete_consumer_project_id: str = NO_OWNER
    incomplete_consumer_user_id: str = NO_OWNER
    cached_providers: int = 100_000
    default_strategy: Strategy = Strategy.TIGHT


@dataclass(frozen=True, slots=True)
class TraitSettings:
    frozen_while_allocated: tuple[str, ...] = ("FPGA_CONTEXT",)
    state_patterns: tuple[str, ...] = (
        "CUSTOM_STATUS_*",
        "*_IS_BUSY",
        "*_IN_USE",
        "*_HAS_INSTANCES",
        "*_OFFLINE",
    )
    # Neutron and Cyborg end these with a name that is not theirs to choose, and Cyborg changes
    # the last each time that it reprograms a slot.
    exempt_patterns: tuple[str, ...] = (
        "CUSTOM_PHYSNET_*",
        "CUSTOM_VNIC_TYPE_*",
        "CUSTOM_FPGA_FUNCTION_ID_*",
    )
    max_flips_per_hour: int = 20
    allow_compute_status_disabled: bool = True
    history_length: int = 100


@dataclass(frozen=True, slots=True)
class HistorySettings:
    days: int = 400


@dataclass(frozen=True, slots=True)
class Limits:
    max_body_bytes: int = 16 * 2**20
    max_groups: int = 256
    max_consumers: int = 1000
    max_preferred: int = 8
    max_group_terms: int = 256
    max_hosts: int = 100_000
    max_tree_depth: int = 32
    max_candidates: int = 100_000
    max_days_ahead: int = 366
    max_days_booked: int = 90
    max_preemptible_ttl: int = 3600
    search_budget: int = 2_000_000

    def check_preemptible(self, ttl: int) -> None:
        """Raise LimitExceeded if a preemptible claim may not have so long a lease."""
        if ttl > self.max_preemptible_ttl:
            what = "ttl: too many seconds for a preemptible claim"
            raise LimitExceeded(what, "max_preemptible_ttl", self.max_preemptible_ttl)


@dataclass(frozen=True, slots=True)
class Settings:
    database: DatabaseSettings
    auth_strategy: str = "token"
    search_timeout: float = 20
    max_tenant_requests: int = 100
    placement: PlacementSettings = PlacementSettings()
    traits: TraitSettings = TraitSettings()
    limits: Limits = Limits()
    history: HistorySettings = HistorySettings()
