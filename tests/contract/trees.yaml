providers:
  east: {}
  west: {}
  card: {parent: east}
  port: {parent: card, SRIOV_NET_VF: 4}

tests:
- name: a child names its parent and its root
  POST: /resource_providers
  data: {name: lane, uuid: <lane>, parent_provider_uuid: <port>}
  response_json_paths: {$.parent_provider_uuid: <port>, $.root_provider_uuid: <east>}

- name: a parent must exist
  POST: /resource_providers
  data: {name: orphan, parent_provider_uuid: <nobody>}
  status: 400

- name: any member names the whole tree
  GET: /resource_providers?in_tree=<port>
  response_json_paths:
    $.resource_providers[/name][*].name: [card, east, lane, port]

- name: an unknown tree is empty
  GET: /resource_providers?in_tree=<nobody>
  response_json_paths: {$.resource_providers: []}

- name: a parent cannot be deleted
  DELETE: /resource_providers/<card>
  status: 409
  response_json_paths:
    $.errors[0].code: placement.resource_provider.cannot_delete_parent

- name: a provider cannot move below itself
  PUT: /resource_providers/<card>
  data: {name: card, parent_provider_uuid: <card>}
  status: 400

- name: nor below its grandchild
  PUT: /resource_providers/<card>
  data: {name: card, parent_provider_uuid: <lane>}
  status: 400

- name: nor below an unknown provider
  PUT: /resource_providers/<card>
  data: {name: card, parent_provider_uuid: <nobody>}
  status: 400

- name: a rename that names no parent keeps the parent
  PUT: /resource_providers/<card>
  data: {name: nic}
  response_json_paths: {$.parent_provider_uuid: <east>}

- name: a move keeps the generation
  PUT: /resource_providers/<card>
  data: {name: card, parent_provider_uuid: <west>}
  response_json_paths:
    $.parent_provider_uuid: <west>
    $.root_provider_uuid: <west>
    $.generation: 0

- name: the descendants moved too
  GET: /resource_providers/<lane>
  response_json_paths: {$.parent_provider_uuid: <port>, $.root_provider_uuid: <west>}

- name: their inventory is offered in the new tree
  GET: /allocation_candidates?resources=SRIOV_NET_VF:1&in_tree=<west>
  response_json_paths:
    $.allocation_requests.`len`: 1
    $.provider_summaries["<port>"].root_provider_uuid: <west>

- name: and not in the old one
  GET: /allocation_candidates?resources=SRIOV_NET_VF:1&in_tree=<east>
  response_json_paths: {$.allocation_requests: []}

- name: a null parent makes a new tree
  PUT: /resource_providers/<port>
  data: {name: port, parent_provider_uuid: null}
  response_json_paths: {$.parent_provider_uuid: null, $.root_provider_uuid: <port>}

- name: which holds the subtree
  GET: /resource_providers?in_tree=<lane>
  response_json_paths:
    $.resource_providers[/name][*].name: [lane, port]

- name: a root can join another tree
  PUT: /resource_providers/<west>
  data: {name: west, parent_provider_uuid: <lane>}
  response_json_paths: {$.root_provider_uuid: <port>}

- name: with its children
  GET: /resource_providers?in_tree=<card>
  response_json_paths:
    $.resource_providers[/name][*].name: [card, lane, port, west]

- name: a root whose children have left can be deleted
  DELETE: /resource_providers/<east>
  status: 204
