providers:
  host: {aggregates: [san]}
  node: {parent: host, VCPU: 4}
  other: {MEMORY_MB: 512}
  pool: {aggregates: [san], traits: [MISC_SHARES_VIA_AGGREGATE], DISK_GB: 500}

tests:
- name: a lease
  POST: /schedule
  data:
    groups: {app: {resources: {VCPU: 1, DISK_GB: 5}}}
    ttl: 600
    consumers: [{uuid: <pod>, project_id: research, user_id: batch, consumer_type: POD}]

- name: a plain claim
  PUT: /allocations/<guest>
  at: "1.28"
  data:
    allocations: {<other>: {resources: {MEMORY_MB: 64}}}
    project_id: web
    user_id: nova
    consumer_generation: null
  status: 204

- name: a consumer shows what it holds, and a pool is not its host
  GET: /consumers/<pod>
  response_json_paths:
    $.uuid: <pod>
    $.project_id: research
    $.user_id: batch
    $.consumer_type: POD
    $.consumer_generation: 1
    $.ttl: 600
    $.expires_at: /^20\d\d-/
    $.hosts: [{uuid: <host>, name: host}]
    $.allocations: {<node>: {resources: {VCPU: 1}}, <pool>: {resources: {DISK_GB: 5}}}

- name: one without a lease or a type
  GET: /consumers/<guest>
  response_json_paths: {$.ttl: null, $.expires_at: null, $.consumer_type: unknown}

- name: the first page
  GET: /consumers?limit=1&older_than=0
  response_json_paths:
    $.consumers.`len`: 1

- name: the last page
  GET: $RESPONSE['$.next']
  response_json_paths:
    $.consumers.`len`: 1
    $.next: null

- name: by host name
  GET: /consumers?host=host
  response_json_paths: &pod
    $.consumers[*].uuid: <pod>

- name: by the uuid of any provider in the tree
  GET: /consumers?host=<node>
  response_json_paths: *pod

- name: by project
  GET: /consumers?project_id=research
  response_json_paths: *pod

- name: by user
  GET: /consumers?user_id=batch
  response_json_paths: *pod

- name: by type
  GET: /consumers?consumer_type=POD
  response_json_paths: *pod

- name: by lack of a type
  GET: /consumers?consumer_type=unknown
  response_json_paths:
    $.consumers[*].uuid: <guest>

- name: by age
  GET: /consumers?older_than=3600
  response_json_paths: &nobody
    $.consumers: []

- name: by an age that none can have
  GET: /consumers?older_than=99999999999999
  response_json_paths: *nobody

- name: every filter must pass
  GET: /consumers?host=other&project_id=research
  response_json_paths: *nobody

- name: an unknown host
  GET: /consumers?host=nowhere
  status: 400
  response_strings: [nowhere]

- name: an age that is no number
  GET: /consumers?older_than=1d
  status: 400
  response_strings: [older_than]

- name: an unknown consumer
  GET: /consumers/<nobody>
  status: 404

- name: a renewal with a ttl bumps no generation
  POST: /consumers/<pod>/renew
  data: {ttl: 31536000}
  response_json_paths: {$.ttl: 31536000, $.consumer_generation: 1}

- name: a renewal without a body keeps the last ttl
  POST: /consumers/<pod>/renew
  response_json_paths: {$.ttl: 31536000}

- name: a renewal with a bad ttl
  POST: /consumers/<pod>/renew
  data: {ttl: 0}
  status: 400
  response_strings: [ttl]

- name: a renewal without a lease
  POST: /consumers/<guest>/renew
  data: {ttl: 60}
  status: 409
  response_strings: [has no lease]

- name: a lease is released like any claim
  DELETE: /allocations/<pod>
  status: 204

- name: and cannot be renewed then
  POST: /consumers/<pod>/renew
  status: 404
