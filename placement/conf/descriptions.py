"""The help text of each option. Names, types and defaults are in placement.model.settings."""

HELP = {
    "placement_database": {
        "connection": "The database's URL: postgresql://user:password@host/name, "
        "mysql://user:password@host/name or sqlite:////path/to/file. Write $$ for a dollar sign.",
        "connection_parameters": "More parameters for the URL, as in name=value&name=value.",
        "connection_recycle_time": "Seconds after which an open connection is replaced.",
        "max_pool_size": "Connections that a worker keeps open for reads, and as many for writes. "
        "0 means no limit.",
        "max_overflow": "Connections that a worker may open beyond each connection pool. "
        "-1 means no limit.",
        "pool_timeout": "Seconds that a request waits for a free connection.",
        "answer_timeout": "Seconds of silence from the database server after which a request "
        "gives up on it. 0 means never.",
        "idle_transaction_timeout": "Seconds of silence from an API server after which the "
        "database server rolls back its transaction, and frees its locks. 0 means never.",
        "max_retries": "How often to try again at start-up while the database server is down. "
        "-1 means for ever.",
        "retry_interval": "Seconds between those tries.",
        "connection_debug": "From 50, log every SQL statement. From 100, also the rows read.",
        "sync_on_startup": "Upgrade the schema when the service starts.",
    },
    "api": {
        "auth_strategy": "How callers are identified. `keystone` asks Keystone. `token` accepts "
        "the tokens from `placement-manage token create`. `noauth2` believes any caller, and is "
        "for tests only. If unset, it is `keystone` when [keystone_authtoken] is configured.",
        "search_timeout": "Seconds after which a search is stopped, and its request gets a 503. "
        "0 means never.",
        "max_tenant_requests": "The most requests that one tenant's project may have running or "
        "waiting in a worker. Any more get a 429. 0 means no limit.",
    },
    "placement": {
        "randomize_allocation_candidates": "Offer hosts in a random order, not a stable one.",
        "max_allocation_candidates": "Shorten every answer to this many candidates. "
        "-1 means that none is shortened.",
        "incomplete_consumer_project_id": "The project of a claim that names none.",
        "incomplete_consumer_user_id": "The user of a claim that names none.",
        "cached_providers": "Providers that each worker keeps in memory, ready for answers.",
        "default_strategy": "The strategy of a `/schedule` request that names none.",
    },
    "traits": {
        "frozen_while_allocated": "A provider's traits cannot change while one of these classes is "
        "allocated from it. Empty turns the rule off.",
        "state_patterns": "A new custom trait is refused if its name matches one of these. Empty "
        "turns the rule off.",
        "exempt_patterns": "Traits that are exempt from `state_patterns` and `max_flips_per_hour`.",
        "max_flips_per_hour": "How often one custom trait may come or go on one provider within an "
        "hour. Removing it is always allowed. 0 turns the rule off.",
        "allow_compute_status_disabled": "Accept COMPUTE_STATUS_DISABLED, which Nova needs.",
        "history_length": "Changes of traits that are kept for each provider, whatever their age.",
    },
    "history": {
        "days": "Days for which an event is kept, and a claim after its end. 0 keeps none, and "
        "deletes those that are stored.",
    },
    "limits": {
        "max_body_bytes": "The largest request body.",
        "max_groups": "The most request groups in a query.",
        "max_consumers": "The most consumers in one schedule request.",
        "max_preferred": "The most preferred traits, over all groups, in a candidates query.",
        "max_group_terms": "The most resources, traits and aggregates that a group may name.",
        "max_hosts": "The most hosts in a host list.",
        "max_tree_depth": "The most levels in a tree of providers.",
        "max_candidates": "The most candidates in the answer to a query without `limit`.",
        "max_days_ahead": "The most days from now until the start of a reservation.",
        "max_days_booked": "The most days that a reservation may last.",
        "max_preemptible_ttl": "The longest lease of a preemptible claim, in seconds.",
        "search_budget": "The most steps that the search for one request may take without "
        "finding an answer.",
    },
}
