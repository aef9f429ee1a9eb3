providers:
  host: {}

tests:
- name: the standard classes are listed
  GET: /resource_classes
  response_json_paths:
    $.resource_classes[?name = "PCPU"]: {name: PCPU, links: [{rel: self, href: /resource_classes/PCPU}]}

- name: FPGA_CONTEXT is one of them
  GET: /resource_classes/FPGA_CONTEXT

- name: POST creates a custom class
  POST: /resource_classes
  data: {name: CUSTOM_LICENCE}
  status: 201
  response_headers: {location: //resource_classes/CUSTOM_LICENCE$/}

- name: it reads back
  GET: $LOCATION
  response_json_paths:
    $: {name: CUSTOM_LICENCE, links: [{rel: self, href: /resource_classes/CUSTOM_LICENCE}]}

- name: POST refuses a class that exists
  POST: /resource_classes
  data: {name: CUSTOM_LICENCE}
  status: 409

- name: PUT accepts it
  PUT: /resource_classes/CUSTOM_LICENCE
  status: 204

- name: PUT creates one too
  PUT: /resource_classes/CUSTOM_TAPE
  status: 201
  response_headers: {location: //resource_classes/CUSTOM_TAPE$/}

- name: a new class needs the prefix
  PUT: /resource_classes/TAPE
  status: 400

- name: a standard class cannot be deleted
  DELETE: /resource_classes/PCPU
  status: 400

- name: a provider stocks the class
  PUT: /resource_providers/<host>/inventories
  data: {resource_provider_generation: 0, inventories: {CUSTOM_TAPE: {total: 3}}}

- name: a stocked class cannot be deleted
  DELETE: /resource_classes/CUSTOM_TAPE
  status: 409

- name: an unused class can be searched for
  GET: /allocation_candidates?resources=CUSTOM_LICENCE:1

- name: and deleted
  DELETE: /resource_classes/CUSTOM_LICENCE
  status: 204

- name: only once
  DELETE: $LAST_URL
  status: 404

- name: then it cannot be read
  GET: $LAST_URL
  status: 404

- name: nor searched for
  GET: /allocation_candidates?resources=CUSTOM_LICENCE:1
  status: 400
