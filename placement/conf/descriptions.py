"""The help text of each option. Names, types and defaults are in placement.model.settings."""

HELP = {
    "placement_database": {
        "connection": "The database's URL: postgresql://user:password@host/name, "
        "mysql://user:password@host/name or sqlite:////path/to/file.",
        "connection_parameters": "More parameters for the URL, as in name=value&name=value.",
        "connection_recycle_time": "Seconds after which a pooled connection is replaced.",
        "max_pool_size": "Connections that a worker keeps open for reads, and as many for writes. "
        "0 means no limit.",
        "max_overflow": "Connections that a worker may open beyond each pool. -1 means no limit.",
        "pool_timeout": "Seconds that a request waits for a free connection.",
        "sync_on_startup": "Upgrade the schema when the service starts.",
    },
    "api": {
        "auth_strategy": "How callers are identified. `token` accepts the tokens from "
        "`placement-manage token create`. `noauth2` believes any caller, and is for tests only.",
    },
    "placement": {
        "randomize_allocation_candidates": "Offer hosts in a random order, not a stable one.",
        "max_allocation_candidates": "Cut every answer to this many candidates. -1 means no cut.",
        "incomplete_consumer_project_id": "The project of a claim that names none.",
        "incomplete_consumer_user_id": "The user of a claim that names none.",
        "cached_providers": "Providers that each worker keeps in memory, ready for answers.",
    },
    "limits": {
        "max_body_bytes": "The largest request body.",
        "max_groups": "The most request groups in a query.",
        "max_group_terms": "The most resources, traits and aggregates that a group may name.",
        "max_tree_depth": "The most levels in a tree of providers.",
        "max_candidates": "The most candidates in the answer to a query without `limit`.",
        "search_budget": "The most steps that the search for one query may take.",
    },
}
