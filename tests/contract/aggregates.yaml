providers:
  host: {}

tests:
- name: a new provider is in no aggregate
  GET: /resource_providers/<host>/aggregates
  response_json_paths:
    $: {aggregates: [], resource_provider_generation: 0}

- name: an aggregate exists by being named
  PUT: $LAST_URL
  data: {resource_provider_generation: 0, aggregates: [<row>]}
  response_json_paths:
    $: {aggregates: [<row>], resource_provider_generation: 1}

- name: an unchanged write still counts as a generation
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, aggregates: [<row>]}
  response_json_paths: {$.resource_provider_generation: 2}

- name: an old generation is refused
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, aggregates: []}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.concurrent_update

- name: a write replaces the set
  PUT: $LAST_URL
  data: {resource_provider_generation: 2, aggregates: [<zone>]}

- name: it reads back
  GET: $LAST_URL
  response_json_paths:
    $: {aggregates: [<zone>], resource_provider_generation: 3}

- name: members are found by any of several aggregates
  GET: /resource_providers?member_of=in:<row>,<zone>
  response_json_paths:
    $.resource_providers[*].name: host

- name: an unknown provider has no aggregates to read
  GET: /resource_providers/<nobody>/aggregates
  status: 404

- name: nor to write
  PUT: $LAST_URL
  data: {resource_provider_generation: 0, aggregates: []}
  status: 404
