"""What a field or a path placeholder means, by its name. An area or a route can say otherwise."""

from placement.model.providers import MAX_AMOUNT

TERMS = {
    "uuid": "The provider's uuid.",
    "parent_provider_uuid": "The provider directly above, or null for a root.",
    "root_provider_uuid": "The top of the provider's tree, which for a root is itself.",
    "generation": "The provider's generation.",
    "resource_provider": "The provider that gives the resources.",
    "resource_provider_generation": "The provider's generation. A write sends the one last read.",
    "links": "Paths of the thing itself and of its parts.",
    "rel": "What the link leads to.",
    "href": "A path on this server, with any prefix that the service is mounted under.",
    "traits": "Names of traits.",
    "resource_class": "The name of a resource class.",
    "resources": "Amounts by resource class.",
    "inventories": "Inventories by resource class.",
    "total": "How much the provider has.",
    "reserved": "How much of the total is never allocated. 0 unless given.",
    "min_unit": "The least that one allocation may take. 1 unless given.",
    "max_unit": f"The most that one allocation may take. {MAX_AMOUNT} unless given.",
    "step_size": "An allocation is a multiple of this. 1 unless given.",
    "allocation_ratio": "The factor by which the rest is overcommitted. 1.0 unless given.",
    "capacity": "`(total - reserved) * allocation_ratio`, rounded down.",
    "used": "The sum of all allocations.",
    "allocations": "What is taken from each provider.",
    "mappings": "The providers that serve each group, by its suffix.",
    "consumer_uuid": "The consumer's uuid, which the client chooses.",
    "consumer_generation": "The consumer's generation. A write sends null for a new consumer.",
    "consumer_type": "What kind of thing the consumer is, such as `INSTANCE`.",
    "project_id": "The project that owns the consumer.",
    "user_id": "The user who owns the consumer.",
}
