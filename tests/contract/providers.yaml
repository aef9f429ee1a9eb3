providers:
  busy: {VCPU: 4, traits: [HW_CPU_X86_AVX2], aggregates: [row]}

tests:
- name: a new provider is its own root, at generation 0
  POST: /resource_providers
  data: {name: alder, uuid: <alder>}
  response_headers: {location: //resource_providers/<alder>$/}
  response_json_paths:
    $: &alder
      uuid: <alder>
      name: alder
      generation: 0
      parent_provider_uuid: null
      root_provider_uuid: <alder>
      links:
      - {rel: self, href: /resource_providers/<alder>}
      - {rel: inventories, href: /resource_providers/<alder>/inventories}
      - {rel: usages, href: /resource_providers/<alder>/usages}
      - {rel: aggregates, href: /resource_providers/<alder>/aggregates}
      - {rel: traits, href: /resource_providers/<alder>/traits}
      - {rel: allocations, href: /resource_providers/<alder>/allocations}

- name: it reads back the same
  GET: $LOCATION
  response_json_paths: {$: *alder}

- name: it is found by name
  GET: /resource_providers?name=alder
  response_json_paths: {$.resource_providers: [*alder]}

- name: it is found by uuid
  GET: /resource_providers?uuid=<alder>
  response_json_paths: {$.resource_providers: [*alder]}

- name: filters must all hold
  GET: /resource_providers?uuid=<alder>&name=busy
  response_json_paths: {$.resource_providers: []}

- name: a uuid is made up when none is given
  POST: /resource_providers
  data: {name: birch}
  response_json_paths:
    $.uuid: /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/

- name: a taken name has the phrase that stops Nova
  POST: /resource_providers
  data: {name: alder}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.duplicate_name
    $.errors[0].detail: "/Conflicting resource provider name: alder/"

- name: a taken uuid lacks it, so that Nova adopts the provider
  POST: /resource_providers
  data: {name: cedar, uuid: <alder>}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.duplicate_name
    $.errors[0].detail: "/(?s)^(?!.*Conflicting resource provider name:).*<alder>/"

- name: a rename keeps the generation
  PUT: /resource_providers/<alder>
  data: {name: aspen}
  response_json_paths: {$.name: aspen, $.generation: 0}

- name: a provider may keep its own name
  PUT: /resource_providers/<alder>
  data: {name: aspen}

- name: but not take another's
  PUT: /resource_providers/<alder>
  data: {name: birch}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.duplicate_name

- name: an unknown provider cannot be renamed
  PUT: /resource_providers/<nobody>
  data: {name: elm}
  status: 404

- name: a consumer arrives
  PUT: /allocations/<guest>
  data:
    allocations: {<busy>: {resources: {VCPU: 1}}}
    consumer_generation: null
    project_id: garden
    user_id: ann
    consumer_type: INSTANCE
  status: 204

- name: a provider with allocations cannot be deleted
  DELETE: /resource_providers/<busy>
  status: 409
  response_json_paths:
    $.errors[0].code: placement.resource_provider.inuse

- name: the consumer leaves
  DELETE: /allocations/<guest>
  status: 204

- name: an idle provider can be deleted
  DELETE: /resource_providers/<busy>
  status: 204

- name: only once
  DELETE: /resource_providers/<busy>
  status: 404

- name: its name and uuid are free again
  POST: /resource_providers
  data: {name: busy, uuid: <busy>}
  response_json_paths: {$.generation: 0}

- name: its inventory went with it
  GET: /resource_providers?resources=VCPU:1
  response_json_paths: {$.resource_providers: []}

- name: so did its traits
  GET: /resource_providers?required=HW_CPU_X86_AVX2
  response_json_paths: {$.resource_providers: []}

- name: and its aggregates
  GET: /resource_providers?member_of=<row>
  response_json_paths: {$.resource_providers: []}
