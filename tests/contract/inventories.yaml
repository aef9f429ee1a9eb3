providers:
  host: {}

tests:
- name: a new provider has no inventory
  GET: /resource_providers/<host>/inventories
  response_json_paths:
    $: {inventories: {}, resource_provider_generation: 0}

- name: fields that are left out take their defaults
  PUT: /resource_providers/<host>/inventories
  data:
    resource_provider_generation: 0
    inventories: &both
      VCPU: {total: 12}
      MEMORY_MB: &memory
        {total: 4096, reserved: 512, min_unit: 128, max_unit: 2048, step_size: 64, allocation_ratio: 1.5}
  response_json_paths:
    $: &stored
      resource_provider_generation: 1
      inventories:
        VCPU: &cpus
          {total: 12, reserved: 0, min_unit: 1, max_unit: 2147483647, step_size: 1, allocation_ratio: 1.0}
        MEMORY_MB: *memory

- name: they read back the same
  GET: $LAST_URL
  response_json_paths: {$: *stored}

- name: an unchanged write still counts as a generation
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, inventories: *both}
  response_json_paths: {$.resource_provider_generation: 2}

- name: an old generation is a race, but not a consumer's
  PUT: $LAST_URL
  data: {resource_provider_generation: 1, inventories: {}}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.concurrent_update
    $.errors[0].detail: /(?s)^(?!.*consumer generation conflict)/

- name: one class can be read alone
  GET: /resource_providers/<host>/inventories/VCPU
  response_json_paths:
    $: {<<: *cpus, resource_provider_generation: 2}

- name: writing one class resets the fields that are left out
  PUT: /resource_providers/<host>/inventories/MEMORY_MB
  data: {resource_provider_generation: 2, total: 12}
  response_json_paths:
    $: {<<: *cpus, resource_provider_generation: 3}

- name: it checks the generation too
  PUT: $LAST_URL
  data: {resource_provider_generation: 2, total: 1}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.concurrent_update

- name: it does not add a class
  PUT: /resource_providers/<host>/inventories/DISK_GB
  data: {resource_provider_generation: 3, total: 12}
  status: 400

- name: POST does
  POST: /resource_providers/<host>/inventories
  data: {resource_class: DISK_GB, total: 12}
  status: 201
  response_headers: {location: //resource_providers/<host>/inventories/DISK_GB$/}
  response_json_paths:
    $: {<<: *cpus, resource_provider_generation: 4}

- name: but only once
  POST: $LAST_URL
  data: {resource_class: DISK_GB, total: 12}
  status: 409

- name: all of an inventory may be reserved
  PUT: /resource_providers/<host>/inventories/DISK_GB
  data: {resource_provider_generation: 4, total: 12, reserved: 12}

- name: more than all may not
  PUT: $LAST_URL
  data: {resource_provider_generation: 5, total: 12, reserved: 13}
  status: 400

- name: one class can be deleted
  DELETE: $LAST_URL
  status: 204

- name: reading a missing class has neutron-lib's phrase
  GET: $LAST_URL
  status: 404
  response_json_paths: &no-class
    $.errors[0].detail: /No inventory of class/

- name: so has deleting it
  DELETE: $LAST_URL
  status: 404
  response_json_paths: *no-class

- name: reading a class of a missing provider has the other phrase
  GET: /resource_providers/<nobody>/inventories/VCPU
  status: 404
  response_json_paths: &no-provider
    $.errors[0].detail: /No resource provider with uuid/

- name: so has deleting that
  DELETE: $LAST_URL
  status: 404
  response_json_paths: *no-provider

- name: and listing its inventories
  GET: /resource_providers/<nobody>/inventories
  status: 404
  response_json_paths: *no-provider

- name: a consumer arrives
  PUT: /allocations/<guest>
  data:
    allocations: {<host>: {resources: {VCPU: 8}}}
    consumer_generation: null
    project_id: garden
    user_id: ann
    consumer_type: INSTANCE
  status: 204

- name: a class in use cannot be left out
  PUT: /resource_providers/<host>/inventories
  data: {resource_provider_generation: 7, inventories: {MEMORY_MB: {total: 12}}}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.inventory.inuse

- name: nor deleted with the rest
  DELETE: $LAST_URL
  status: 409
  response_json_paths:
    $.errors[0].code: placement.inventory.inuse

- name: nor deleted alone
  DELETE: /resource_providers/<host>/inventories/VCPU
  status: 409
  response_json_paths:
    $.errors[0].code: placement.concurrent_update

- name: it can shrink below its usage, while an idle class is dropped
  PUT: /resource_providers/<host>/inventories
  data: {resource_provider_generation: 7, inventories: {VCPU: {total: 2}}}

- name: the usage stays
  GET: /resource_providers/<host>/usages
  response_json_paths:
    $: {resource_provider_generation: 8, usages: {VCPU: 8}}

- name: the consumer leaves
  DELETE: /allocations/<guest>
  status: 204

- name: idle inventories can be deleted at once
  DELETE: /resource_providers/<host>/inventories
  status: 204

- name: which is one more generation
  GET: $LAST_URL
  response_json_paths:
    $: {inventories: {}, resource_provider_generation: 9}
