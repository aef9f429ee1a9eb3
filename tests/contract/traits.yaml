providers:
  host: {}

tests:
- name: a standard trait exists
  GET: /traits/HW_NUMA_ROOT
  status: 204

- name: PUT creates a custom trait
  PUT: /traits/CUSTOM_FAST_LINK
  status: 201
  response_headers: {location: //traits/CUSTOM_FAST_LINK$/}

- name: and may be repeated
  PUT: $LAST_URL
  status: 204

- name: a second trait
  PUT: /traits/CUSTOM_FASTER
  status: 201

- name: a new trait needs the prefix
  PUT: /traits/FAST
  status: 400

- name: traits are found by prefix
  GET: /traits?name=startswith:CUSTOM_FAST
  response_json_paths:
    $.traits.`sorted`: [CUSTOM_FASTER, CUSTOM_FAST_LINK]

- name: and by a list, in which unknown names are passed over
  GET: /traits?name=in:CUSTOM_FASTER,CUSTOM_SLOW
  response_json_paths: {$: {traits: [CUSTOM_FASTER]}}

- name: a new provider has no traits
  GET: /resource_providers/<host>/traits
  response_json_paths:
    $: {traits: [], resource_provider_generation: 0}

- name: a change of traits is a generation
  PUT: $LAST_URL
  data: {resource_provider_generation: 0, traits: [HW_NUMA_ROOT, CUSTOM_FASTER]}
  response_json_paths: &two
    $.traits.`sorted`: [CUSTOM_FASTER, HW_NUMA_ROOT]
    $.resource_provider_generation: 1

- name: the same set in another order is not
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, traits: [CUSTOM_FASTER, HW_NUMA_ROOT]}
  response_json_paths: *two

- name: an old generation is refused
  PUT: $LAST_URL
  data: {resource_provider_generation: 0, traits: []}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.concurrent_update

- name: an unknown trait is refused
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, traits: [CUSTOM_SLOW]}
  status: 400

- name: the traits read back
  GET: $LAST_URL
  response_json_paths: *two

- name: the traits in use can be listed
  GET: /traits?associated=true
  response_json_paths:
    $.traits.`sorted`: [CUSTOM_FASTER, HW_NUMA_ROOT]

- name: so can the others
  GET: /traits?associated=false&name=startswith:CUSTOM_
  response_json_paths: {$.traits: [CUSTOM_FAST_LINK]}

- name: a trait in use cannot be deleted
  DELETE: /traits/CUSTOM_FASTER
  status: 409

- name: nor can a standard one
  DELETE: /traits/HW_CPU_X86_AVX2
  status: 400

- name: a provider's traits can be deleted at once
  DELETE: /resource_providers/<host>/traits
  status: 204

- name: which is one more generation
  GET: $LAST_URL
  response_json_paths:
    $: {traits: [], resource_provider_generation: 2}

- name: an unused trait can be deleted
  DELETE: /traits/CUSTOM_FASTER
  status: 204

- name: only once
  DELETE: $LAST_URL
  status: 404

- name: then it cannot be read
  GET: $LAST_URL
  status: 404

- name: an unknown provider has no traits to read
  GET: /resource_providers/<nobody>/traits
  status: 404

- name: nor to write
  PUT: $LAST_URL
  data: {resource_provider_generation: 0, traits: []}
  status: 404

- name: nor to delete
  DELETE: $LAST_URL
  status: 404
