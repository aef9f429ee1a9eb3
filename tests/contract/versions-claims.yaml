# Each change to allocations and usages, seen from the version before it and from its own.
providers:
  host: {VCPU: 8}

tests:
- name: a claim is a list, with no owner, at first
  at: "1.7"
  PUT: /allocations/<vm>
  data: &ownerless {allocations: &listed [{resource_provider: {uuid: <host>}, resources: {VCPU: 1}}]}
  status: 204
- {name: it gets the stand-in owner, GET: $LAST_URL, response_json_paths: {$.project_id: 00000000-0000-0000-0000-000000000000}}
- {name: an owner is then required, at: "1.8", PUT: $LAST_URL, data: *ownerless, status: 400}
- {name: a list with an owner, at: "1.11", PUT: $LAST_URL, data: &owned {allocations: *listed, project_id: p, user_id: u}, status: 204}
- {name: owners are hidden before 1.12, at: "1.11", GET: $LAST_URL, response_json_paths: {$.`len`: 1}}
- {name: a list is then refused, at: "1.12", PUT: $LAST_URL, data: *owned, status: 400}
- name: a claim is keyed by provider
  at: "1.12"
  PUT: $LAST_URL
  data: &keyed {allocations: {<host>: {resources: {VCPU: 2}}}, project_id: p, user_id: u}
  status: 204
- name: owners show, and no generation before 1.28
  at: "1.27"
  GET: $LAST_URL
  response_json_paths:
    $: {allocations: {<host>: {resources: {VCPU: 2}, generation: 4}}, project_id: p, user_id: u}
- {name: the consumer's generation, at: "1.28", GET: $LAST_URL, response_json_paths: {$.consumer_generation: 3}}
- {name: no type before 1.38, at: "1.37", GET: $LAST_URL, response_json_paths: {$.`len`: 4}}
- {name: the type, at: "1.38", GET: $LAST_URL, response_json_paths: {$.consumer_type: unknown}}
- {name: a generation is required from 1.28, at: "1.28", PUT: $LAST_URL, data: *keyed, status: 400}
- {name: and refused before, at: "1.27", PUT: $LAST_URL, data: {<<: *keyed, consumer_generation: 3}, status: 400}
- {name: PUT cannot empty before 1.28, at: "1.27", PUT: $LAST_URL, data: &empty {<<: *keyed, allocations: {}}, status: 400}
- name: no mappings before 1.34
  at: "1.33"
  PUT: $LAST_URL
  data: &mapped {<<: *keyed, consumer_generation: 3, mappings: {"": [<host>]}}
  status: 400
- {name: a type is required from 1.38, at: "1.38", PUT: $LAST_URL, data: *mapped, status: 400}
- {name: and refused before it, at: "1.37", PUT: $LAST_URL, data: {<<: *mapped, consumer_type: POD}, status: 400}
- {name: mappings are taken, at: "1.34", PUT: $LAST_URL, data: *mapped, status: 204}
- {name: a type is set, PUT: $LAST_URL, data: {<<: *keyed, consumer_generation: 4, consumer_type: POD}, status: 204}
- {name: an older client writes, at: "1.12", PUT: $LAST_URL, data: *keyed, status: 204}
- {name: and the type stays, GET: $LAST_URL, response_json_paths: {$.consumer_type: POD}}

- name: a provider's list has no consumer generations before 1.28
  at: "1.27"
  GET: /resource_providers/<host>/allocations
  response_json_paths: {$.allocations: {<vm>: {resources: {VCPU: 2}}}}
- {name: and has them after, at: "1.28", GET: $LAST_URL, response_json_paths: {"$.allocations['<vm>'].consumer_generation": 6}}
- {name: no project usage before 1.9, at: "1.8", GET: "/usages?project_id=p", status: 404}
- {name: project usage, at: "1.9", GET: $LAST_URL, response_json_paths: {$.usages: {VCPU: 2}}}
- {name: one sum before 1.38, at: "1.37", GET: $LAST_URL, response_json_paths: {$.usages: {VCPU: 2}}}
- {name: a sum for each type, at: "1.38", GET: $LAST_URL, response_json_paths: {$.usages: {POD: {VCPU: 2, consumer_count: 1}}}}
- {name: no filter by type before 1.38, at: "1.37", GET: "/usages?project_id=p&consumer_type=all", status: 400}

- {name: no batch before 1.13, at: "1.12", POST: /allocations, data: &move {<vm>: *empty, <next>: *keyed}, status: 404}
- {name: a batch can empty a consumer, at: "1.13", POST: /allocations, data: *move, status: 204}
- {name: PUT empties one, at: "1.28", PUT: /allocations/<next>, data: {<<: *empty, consumer_generation: 1}, status: 204}
- name: no reshaper before 1.30
  at: "1.29"
  POST: /reshaper
  data: &reshape {inventories: {<host>: {resource_provider_generation: 9, inventories: {}}}, allocations: {}}
  status: 404
- {name: the reshaper, at: "1.30", POST: /reshaper, data: *reshape, status: 204}
