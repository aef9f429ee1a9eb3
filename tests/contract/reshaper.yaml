# A host's CPUs move to its NUMA node while a guest uses them.
providers:
  host: {VCPU: 8, DISK_GB: 100}
  node: {parent: host}
  spare: {VGPU: 1}

tests:
- name: a guest arrives
  PUT: /allocations/<guest>
  data: &guest
    allocations: {<host>: {resources: {VCPU: 6, DISK_GB: 10}}}
    consumer_generation: null
    project_id: garden
    user_id: ann
    consumer_type: INSTANCE
  status: 204

- name: an admin without the service role may not reshape
  POST: /reshaper
  request_headers: {x-roles: admin}
  data: &reshape
    inventories: &inventories
      <host>: {resource_provider_generation: 2, inventories: {DISK_GB: {total: 100}}}
      <node>: {resource_provider_generation: 0, inventories: {VCPU: {total: 8}}}
      <spare>: {resource_provider_generation: 1, inventories: {}}
    allocations:
      <guest>: &moved
        <<: *guest
        consumer_generation: 1
        allocations:
          <host>: {resources: {DISK_GB: 10}}
          <node>: {resources: {VCPU: 6}}
  status: 403

- name: allocations cannot be left on an inventory that goes
  POST: /reshaper
  data: {<<: *reshape, allocations: {}}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.inventory.inuse

- name: they must fit the new inventory
  POST: /reshaper
  data:
    <<: *reshape
    inventories:
      <<: *inventories
      <node>: {resource_provider_generation: 0, inventories: {VCPU: {total: 5}}}
  status: 409
  response_json_paths:
    $.errors[0].code: placement.undefined_code

- name: an old provider generation is a race
  POST: /reshaper
  data:
    <<: *reshape
    inventories:
      <<: *inventories
      <spare>: {resource_provider_generation: 0, inventories: {}}
  status: 409
  response_json_paths: &race
    $.errors[0].code: placement.concurrent_update

- name: so is an old consumer generation
  POST: /reshaper
  data:
    <<: *reshape
    allocations: {<guest>: {<<: *moved, consumer_generation: 4}}
  status: 409
  response_json_paths: *race

- name: an unknown provider has a code of its own
  POST: /reshaper
  data:
    <<: *reshape
    inventories:
      <<: *inventories
      <nobody>: {resource_provider_generation: 0, inventories: {}}
  status: 400
  response_json_paths:
    $.errors[0].code: placement.resource_provider.not_found

- name: the refusals moved no generation, so the sound request goes through
  POST: /reshaper
  data: *reshape
  status: 204

- name: providers gain a generation each for being listed, stocked and allocated from
  GET: /allocations/<guest>
  response_json_paths:
    $.consumer_generation: 2
    $.allocations:
      <host>: {generation: 5, resources: {DISK_GB: 10}}
      <node>: {generation: 3, resources: {VCPU: 6}}

- name: one that was only emptied gains one
  GET: /resource_providers/<spare>/inventories
  response_json_paths:
    $: {inventories: {}, resource_provider_generation: 2}

- name: the host has no CPUs now
  GET: /resource_providers/<host>/usages
  response_json_paths: {$.usages: {DISK_GB: 10}}

- name: the node offers what the guest leaves
  GET: /allocation_candidates?resources=VCPU:2
  response_json_paths:
    $.provider_summaries["<node>"].resources: {VCPU: {capacity: 8, used: 6}}
