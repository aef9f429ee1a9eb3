providers:
  east: {VCPU: 32, MEMORY_MB: 4096}
  west: {VCPU: 32}

tests:
- name: four consumers arrive
  POST: /allocations
  data:
    <web>: &web
      allocations:
        <east>: {resources: {VCPU: 1, MEMORY_MB: 512}}
        <west>: {resources: {VCPU: 2}}
      consumer_generation: null
      project_id: garden
      user_id: ann
      consumer_type: INSTANCE
    <mail>: {<<: *web, user_id: bob, allocations: {<west>: {resources: {VCPU: 4}}}}
    <move>: {<<: *web, consumer_type: MIGRATION, allocations: {<east>: {resources: {VCPU: 8}}}}
    <shop>: {<<: *web, project_id: orchard}
  status: 204

- name: a project's usage is grouped by type, and a consumer on two providers counts once
  GET: /usages?project_id=garden
  response_json_paths:
    $:
      usages:
        INSTANCE: {consumer_count: 2, VCPU: 7, MEMORY_MB: 512}
        MIGRATION: &migrations {consumer_count: 1, VCPU: 8}

- name: it can be narrowed to a user
  GET: /usages?project_id=garden&user_id=bob
  response_json_paths:
    $.usages: {INSTANCE: {consumer_count: 1, VCPU: 4}}

- name: or to a type
  GET: /usages?project_id=garden&consumer_type=MIGRATION
  response_json_paths:
    $.usages: {MIGRATION: *migrations}

- name: all sums the types
  GET: /usages?project_id=garden&consumer_type=all
  response_json_paths:
    $.usages: {all: {consumer_count: 3, VCPU: 15, MEMORY_MB: 512}}

- name: no consumer is of unknown type
  GET: /usages?project_id=garden&consumer_type=unknown
  response_json_paths: {$.usages: {}}

- name: an unknown project uses nothing
  GET: /usages?project_id=desert
  response_json_paths: {$.usages: {}}

- name: a reader sees the usage of their own project
  GET: /usages?project_id=orchard
  request_headers: &reader {x-auth-token: "bob:orchard", x-roles: reader}
  response_json_paths:
    $.usages: {INSTANCE: {consumer_count: 1, VCPU: 3, MEMORY_MB: 512}}

- name: but not of another
  GET: /usages?project_id=garden
  request_headers: *reader
  status: 403

- name: a provider's usage covers every project
  GET: /resource_providers/<east>/usages
  response_json_paths:
    $.usages: {VCPU: 10, MEMORY_MB: 1024}
