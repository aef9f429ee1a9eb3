# Each change to the provider side, seen from the version before it and from its own.
providers:
  host: {VCPU: 8, traits: [HW_CPU_X86_AVX2], aggregates: [row]}
  cell: {parent: host, PCPU: 4}
  spare: {}

tests:
- {name: no aggregates at first, at: "1.0", GET: /resource_providers/<host>/aggregates, status: 404}
- name: aggregates come without a generation
  at: "1.1"
  GET: $LAST_URL
  response_json_paths: {$: {aggregates: [<row>]}}
- {name: no classes before 1.2, at: "1.1", GET: /resource_classes, status: 404}
- {name: a class is posted, at: "1.2", POST: /resource_classes, data: {name: CUSTOM_OLD}, status: 201}
- {name: no member_of before 1.3, at: "1.2", GET: "/resource_providers?member_of=<row>", status: 400}
- {name: member_of, at: "1.3", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": host}}
- {name: no resources before 1.4, at: "1.3", GET: "/resource_providers?resources=PCPU:4", status: 400}
- {name: resources, at: "1.4", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": cell}}
- {name: no bulk delete before 1.5, at: "1.4", DELETE: /resource_providers/<spare>/inventories, status: 405}
- {name: bulk delete, at: "1.5", DELETE: $LAST_URL, status: 204}
- {name: no traits before 1.6, at: "1.5", GET: /resource_providers/<host>/traits, status: 404}
- {name: traits, at: "1.6", GET: $LAST_URL, response_json_paths: {$.traits: [HW_CPU_X86_AVX2]}}

- name: the spare takes the class
  POST: /resource_providers/<spare>/inventories
  data: {resource_class: CUSTOM_OLD, total: 2}
  status: 201
- name: and some is claimed
  at: "1.12"
  PUT: /allocations/<job>
  data: {allocations: {<spare>: {resources: {CUSTOM_OLD: 1}}}, project_id: p, user_id: u}
  status: 204
- {name: a search meets the old name, GET: "/allocation_candidates?resources=CUSTOM_OLD:1"}
- name: PUT renames a class before 1.7
  at: "1.6"
  PUT: /resource_classes/CUSTOM_OLD
  data: {name: CUSTOM_NEW}
  response_json_paths: {$.name: CUSTOM_NEW}
- name: allocations follow the new name
  GET: /allocations/<job>
  response_json_paths: {"$.allocations['<spare>'].resources": {CUSTOM_NEW: 1}}
- name: and so do candidates
  GET: /allocation_candidates?resources=CUSTOM_NEW:1
  response_json_paths: {"$.provider_summaries['<spare>'].resources": {CUSTOM_NEW: {capacity: 2, used: 1}}}
- {name: a standard class keeps its name, at: "1.6", PUT: /resource_classes/VCPU, data: {name: CUSTOM_X}, status: 400}
- {name: PUT creates a class, at: "1.7", PUT: /resource_classes/CUSTOM_OLD, status: 201}
- {name: a taken name is refused, at: "1.6", PUT: $LAST_URL, data: {name: CUSTOM_NEW}, status: 409}

- name: the first links
  at: "1.0"
  GET: /resource_providers/<cell>
  response_json_paths: {"$.links[*].rel": [self, inventories, usages]}
- name: links before 1.11
  at: "1.10"
  GET: $LAST_URL
  response_json_paths: {"$.links[*].rel": [self, inventories, usages, aggregates, traits]}
- {name: the allocations link, at: "1.11", GET: $LAST_URL, response_json_paths: {"$.links[5].rel": allocations}}
- {name: no parent before 1.14, at: "1.13", GET: $LAST_URL, response_json_paths: {$.`len`: 4}}
- name: a parent and a root, and no cache headers yet
  at: "1.14"
  GET: $LAST_URL
  response_json_paths: {$.parent_provider_uuid: <host>, $.root_provider_uuid: <host>}
  response_forbidden_headers: [last-modified, cache-control]
- {name: cache headers, at: "1.15", GET: $LAST_URL, response_headers: {cache-control: no-cache, last-modified: /GMT$/}}
- name: no child is created before 1.14
  at: "1.13"
  POST: /resource_providers
  data: {name: early, parent_provider_uuid: <host>}
  status: 400
- {name: no in_tree before 1.14, at: "1.13", GET: "/resource_providers?in_tree=<cell>", status: 400}
- {name: in_tree, at: "1.14", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": [host, cell]}}
- {name: no required before 1.18, at: "1.17", GET: "/resource_providers?required=HW_CPU_X86_AVX2", status: 400}
- {name: required, at: "1.18", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": host}}

- name: aggregates are a bare list before 1.19
  at: "1.18"
  PUT: /resource_providers/<cell>/aggregates
  data: [<zone>]
  response_json_paths: {$: {aggregates: [<zone>]}}
- {name: a bare list is then refused, at: "1.19", PUT: $LAST_URL, data: [<zone>], status: 400}
- name: the bare list bumped no generation
  at: "1.19"
  GET: $LAST_URL
  response_json_paths: {$: {aggregates: [<zone>], resource_provider_generation: 1}}
- name: creating gives only a location before 1.20
  at: "1.19"
  POST: /resource_providers
  data: {name: a, uuid: <a>}
  status: 201
  response_headers: {location: "/^http:.*resource_providers/<a>$/"}
  response_forbidden_headers: [content-type]
- {name: creating gives the provider, at: "1.20", POST: /resource_providers, data: {name: b}, response_json_paths: {$.name: b}}
- {name: nothing is forbidden before 1.22, at: "1.21", GET: "/resource_providers?in_tree=<host>&required=!HW_CPU_X86_AVX2", status: 400}
- {name: a forbidden trait, at: "1.22", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": cell}}
- {name: no code before 1.23, at: "1.22", GET: /resource_providers/<nobody>, status: 404, response_json_paths: {"$.errors[0].`len`": 4}}
- {name: a code, at: "1.23", GET: $LAST_URL, status: 404, response_json_paths: {"$.errors[0].code": placement.undefined_code}}
- {name: one member_of before 1.24, at: "1.23", GET: "/resource_providers?member_of=<row>&member_of=<zone>", status: 400}
- {name: several member_of, at: "1.24", GET: $LAST_URL, response_json_paths: {$.resource_providers: []}}
- name: some capacity must be left before 1.26
  at: "1.25"
  PUT: /resource_providers/<cell>/inventories/PCPU
  data: &all-reserved {resource_provider_generation: 1, total: 4, reserved: 4}
  status: 400
- {name: all may be reserved, at: "1.26", PUT: $LAST_URL, data: *all-reserved, response_json_paths: {$.reserved: 4}}
- {name: a stale generation outranks a bad inventory, at: "1.25", PUT: $LAST_URL, data: *all-reserved, status: 409}
- {name: no aggregate is forbidden before 1.32, at: "1.31", GET: "/resource_providers?in_tree=<host>&member_of=!<row>", status: 400}
- {name: a forbidden aggregate, at: "1.32", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": cell}}

- name: a root may always take a parent
  at: "1.14"
  PUT: /resource_providers/<a>
  data: {name: a, parent_provider_uuid: <cell>}
  response_json_paths: {$.root_provider_uuid: <host>}
- name: a child keeps its parent before 1.37
  at: "1.36"
  PUT: $LAST_URL
  data: &moved {name: a, parent_provider_uuid: <spare>}
  status: 400
  response_strings: [re-parenting a provider is not currently allowed]
- {name: nor becomes a root, at: "1.36", PUT: $LAST_URL, data: {name: a, parent_provider_uuid: null}, status: 400}
- {name: a child moves, at: "1.37", PUT: $LAST_URL, data: *moved, response_json_paths: {$.root_provider_uuid: <spare>}}
- {name: no choice of traits before 1.39, at: "1.38", GET: "/resource_providers?required=in:HW_CPU_X86_AVX2,HW_NUMA_ROOT", status: 400}
- {name: a choice of traits, at: "1.39", GET: $LAST_URL, response_json_paths: {"$.resource_providers[*].name": host}}
- {name: latest is the newest, at: latest, GET: /, response_headers: {openstack-api-version: placement 1.39}}
- {name: a trailing slash is no route, GET: /resource_providers/, status: 404}
- {name: a trait has no body to negotiate, GET: /traits/HW_NUMA_ROOT, request_headers: {accept: text/plain}, status: 204}
