# What holds for every route: versions, request ids, the error shape and access.
tests:
- name: the root lists the versions without a token
  GET: /
  request_headers: {x-auth-token: ""}
  response_json_paths:
    $.versions[0].id: v1.0
    $.versions[0].status: CURRENT
    $.versions[0].min_version: "1.0"
    $.versions[0].max_version: "1.39"

- name: an answer names its version and its request
  GET: /resource_providers
  response_headers:
    openstack-api-version: placement 1.39
    vary: /(?i)openstack-api-version/
    x-openstack-request-id: /^req-[0-9a-f-]{36}$/
    content-type: /^application/json/
    cache-control: no-cache
    last-modified: /GMT$/

- name: latest means the newest version
  GET: /resource_providers
  request_headers: {openstack-api-version: placement latest}
  response_headers: {openstack-api-version: placement 1.39}

- name: a header for another service means the oldest version
  GET: /resource_providers
  request_headers: {openstack-api-version: compute 2.90}
  response_headers: {openstack-api-version: placement 1.0}

- name: a future version is refused with the range that clients negotiate by
  GET: /resource_providers
  request_headers: {openstack-api-version: placement 1.40}
  status: 406
  response_json_paths:
    $.errors[0].min_version: "1.0"
    $.errors[0].max_version: "1.39"

- name: an error has a status, a title, a detail, a code and the request's id
  GET: /resource_providers/<nobody>
  status: 404
  response_json_paths:
    $.errors.`len`: 1
    $.errors[0].status: 404
    $.errors[0].title: Not Found
    $.errors[0].detail: /<nobody>/
    $.errors[0].code: placement.undefined_code
    $.errors[0].request_id: /^req-[0-9a-f-]{36}$/

- name: an unknown address has the same shape
  GET: /racks
  status: 404
  response_json_paths:
    $.errors[0].status: 404

- name: a wrong method is told the right ones
  PUT: /reshaper
  data: {}
  status: 405
  response_headers: {allow: /POST/}
  response_json_paths:
    $.errors[0].status: 405

- name: a body must be JSON
  POST: /resource_providers
  request_headers: {content-type: text/plain}
  data: rack1
  status: 415

- name: an answer can only be JSON
  GET: /resource_providers
  request_headers: {accept: text/csv}
  status: 406

- name: a member may not read the fleet
  GET: /resource_providers
  request_headers: {x-auth-token: "ann:garden", x-roles: member}
  status: 403
  response_json_paths:
    $.errors[0].status: 403

- name: a member may not write it
  POST: /resource_providers
  request_headers: {x-auth-token: "ann:garden", x-roles: member}
  data: {name: rack1}
  status: 403

- name: a service may read it, and nothing refused was stored
  GET: /resource_providers
  request_headers: {x-auth-token: nova, x-roles: service}
  response_json_paths:
    $: {resource_providers: []}
