# Both providers start at generation 1.
providers:
  east: {VCPU: 8, MEMORY_MB: 1024}
  west: {VCPU: 8}

tests:
- name: an unknown consumer holds nothing
  GET: /allocations/<guest>
  response_json_paths: {$: {allocations: {}}}

- name: a new consumer cannot have a generation
  PUT: $LAST_URL
  data: &claim
    allocations: {<east>: {resources: {VCPU: 6, MEMORY_MB: 256}}}
    consumer_generation: 1
    project_id: garden
    user_id: ann
    consumer_type: INSTANCE
  status: 409
  response_json_paths: &consumer-race
    $.errors[0].code: placement.concurrent_update
    $.errors[0].detail: /consumer generation conflict/

- name: a first claim
  PUT: $LAST_URL
  data: {<<: *claim, consumer_generation: null}
  status: 204

- name: the consumer is at generation 1, and the provider has gained one
  GET: $LAST_URL
  response_json_paths:
    $:
      allocations: {<east>: {generation: 2, resources: {VCPU: 6, MEMORY_MB: 256}}}
      consumer_generation: 1
      project_id: garden
      user_id: ann
      consumer_type: INSTANCE

- name: a consumer that exists needs its generation
  PUT: $LAST_URL
  data: {<<: *claim, consumer_generation: null}
  status: 409
  response_json_paths: *consumer-race

- name: a rewrite is not charged twice
  PUT: $LAST_URL
  data: *claim
  status: 204

- name: it counts as a generation for both
  GET: /resource_providers/<east>/allocations
  response_json_paths:
    $:
      allocations: {<guest>: {consumer_generation: 2, resources: {VCPU: 6, MEMORY_MB: 256}}}
      resource_provider_generation: 3

- name: an old consumer generation is refused
  PUT: /allocations/<guest>
  data: *claim
  status: 409
  response_json_paths: *consumer-race

- name: lack of room is not a race
  PUT: /allocations/<late>
  data: {<<: *claim, consumer_generation: null}
  status: 409
  response_json_paths: &no-room
    $.errors[0].code: placement.undefined_code

- name: nor is a class that the provider lacks
  PUT: $LAST_URL
  data: {<<: *claim, consumer_generation: null, allocations: {<west>: {resources: {MEMORY_MB: 1}}}}
  status: 409
  response_json_paths: *no-room

- name: a move may change the owner and the type, and echo what candidates and reads return
  PUT: /allocations/<guest>
  data:
    allocations: {<west>: {generation: 99, resources: {VCPU: 2}}}
    mappings: {"": [<west>]}
    consumer_generation: 2
    project_id: orchard
    user_id: bob
    consumer_type: POD
  status: 204

- name: it replaces everything
  GET: $LAST_URL
  response_json_paths:
    $:
      allocations: {<west>: {generation: 2, resources: {VCPU: 2}}}
      consumer_generation: 3
      project_id: orchard
      user_id: bob
      consumer_type: POD

- name: the provider left behind is idle, at the same generation
  GET: /resource_providers/<east>/usages
  response_json_paths:
    $: {usages: {VCPU: 0, MEMORY_MB: 0}, resource_provider_generation: 3}

- name: an empty write releases everything
  PUT: /allocations/<guest>
  data: {<<: *claim, consumer_generation: 3, allocations: {}}
  status: 204

- name: it counts as a generation for the provider
  GET: /resource_providers/<west>/allocations
  response_json_paths:
    $: {allocations: {}, resource_provider_generation: 3}

- name: the consumer went with its last allocation, so POST can make it anew, with another
  POST: /allocations
  data:
    <guest>: {<<: *claim, consumer_generation: null}
    <other>: &west {<<: *claim, consumer_generation: null, allocations: {<west>: {resources: {VCPU: 8}}}}
  status: 204

- name: one old generation refuses the whole batch
  POST: /allocations
  data:
    <guest>: {<<: *claim, allocations: {}}
    <other>: {<<: *west, consumer_generation: 7}
  status: 409
  response_json_paths: *consumer-race

- name: two consumers swap hosts that could not hold both
  POST: /allocations
  data:
    <guest>: {<<: *west, consumer_generation: 1}
    <other>: *claim
  status: 204

- name: each batch was one generation
  GET: /resource_providers/<west>/allocations
  response_json_paths:
    $:
      allocations: {<guest>: {consumer_generation: 2, resources: {VCPU: 8}}}
      resource_provider_generation: 5

- name: DELETE releases everything
  DELETE: /allocations/<guest>
  status: 204

- name: only once
  DELETE: $LAST_URL
  status: 404

- name: it leaves the provider's generation alone
  GET: /resource_providers/<west>/usages
  response_json_paths:
    $: {usages: {VCPU: 0}, resource_provider_generation: 5}

- name: an unknown provider has no allocations
  GET: /resource_providers/<nobody>/allocations
  status: 404

- name: and no usages
  GET: /resource_providers/<nobody>/usages
  status: 404
