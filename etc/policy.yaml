# An operator.
# Intended scope(s): project
#"admin_api": "role:admin"

# Reads, claims and releases.
#"scheduler_api": "role:scheduler and issuer:placement"

# Reads, and reports its own hosts.
#"agent_api": "role:agent and issuer:placement"

# Reads the metrics.
#"monitor_api": "role:monitor and issuer:placement"

# Schedules, releases and reads for its own project alone.
#"tenant_api": "role:tenant and issuer:placement"

# Another service.
#"service_api": "role:service"

# An operator or another service.
#"admin_or_service_api": "role:admin or role:service"

# A reader of the project in question.
#"project_reader_api": "role:reader and project_id:%(project_id)s"

# An operator, another service, or a reader of the project in
# question.
#"admin_or_project_reader_or_service_api": "role:admin or rule:project_reader_api or role:service"

# List what this service adds to the Placement API.
# GET  /extensions
# Intended scope(s): project
#"placement:extensions:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# List the providers that pass every filter.
# GET  /resource_providers
# Intended scope(s): project
#"placement:resource_providers:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Create a provider, as a root or beneath a parent.
# POST  /resource_providers
# Intended scope(s): project
#"placement:resource_providers:create": "rule:admin_or_service_api or rule:agent_api"

# Show one provider.
# GET  /resource_providers/{uuid}
# Intended scope(s): project
#"placement:resource_providers:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Rename a provider, or move it with its subtree to another parent.
# PUT  /resource_providers/{uuid}
# Intended scope(s): project
#"placement:resource_providers:update": "rule:admin_or_service_api or rule:agent_api"

# Delete a provider that has no children and no allocations.
# DELETE  /resource_providers/{uuid}
# Intended scope(s): project
#"placement:resource_providers:delete": "rule:admin_or_service_api or rule:agent_api"

# List a provider's inventories.
# GET  /resource_providers/{uuid}/inventories
# Intended scope(s): project
#"placement:resource_providers:inventories:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Write a provider's inventories.
# PUT  /resource_providers/{uuid}/inventories
# PUT  /resource_providers/{uuid}/inventories/{resource_class}
# Intended scope(s): project
#"placement:resource_providers:inventories:update": "rule:admin_or_service_api or rule:agent_api"

# Give a provider an inventory of one more class.
# POST  /resource_providers/{uuid}/inventories
# Intended scope(s): project
#"placement:resource_providers:inventories:create": "rule:admin_or_service_api or rule:agent_api"

# Delete a provider's inventories, if nothing is allocated from them.
# DELETE  /resource_providers/{uuid}/inventories
# DELETE  /resource_providers/{uuid}/inventories/{resource_class}
# Intended scope(s): project
#"placement:resource_providers:inventories:delete": "rule:admin_or_service_api or rule:agent_api"

# Show a provider's inventory of one class.
# GET  /resource_providers/{uuid}/inventories/{resource_class}
# Intended scope(s): project
#"placement:resource_providers:inventories:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# List the standard and the custom resource classes.
# GET  /resource_classes
# Intended scope(s): project
#"placement:resource_classes:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Create a custom resource class that does not exist yet.
# POST  /resource_classes
# Intended scope(s): project
#"placement:resource_classes:create": "rule:admin_or_service_api or rule:agent_api"

# Show one resource class.
# GET  /resource_classes/{name}
# Intended scope(s): project
#"placement:resource_classes:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Create a custom resource class, unless it exists.
# PUT  /resource_classes/{name}
# Intended scope(s): project
#"placement:resource_classes:update": "rule:admin_or_service_api or rule:agent_api"

# Delete a custom resource class that no provider has.
# DELETE  /resource_classes/{name}
# Intended scope(s): project
#"placement:resource_classes:delete": "rule:admin_or_service_api"

# List the standard and the custom traits.
# GET  /traits
# Intended scope(s): project
#"placement:traits:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Check that a trait exists.
# GET  /traits/{name}
# Intended scope(s): project
#"placement:traits:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Create a custom trait, unless it exists.
# PUT  /traits/{name}
# Intended scope(s): project
#"placement:traits:update": "rule:admin_or_service_api or rule:agent_api"

# Delete a custom trait that no provider has.
# DELETE  /traits/{name}
# Intended scope(s): project
#"placement:traits:delete": "rule:admin_or_service_api"

# List a provider's traits.
# GET  /resource_providers/{uuid}/traits
# Intended scope(s): project
#"placement:resource_providers:traits:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Replace a provider's traits.
# PUT  /resource_providers/{uuid}/traits
# Intended scope(s): project
#"placement:resource_providers:traits:update": "rule:admin_or_service_api or rule:agent_api"

# Take every trait from a provider.
# DELETE  /resource_providers/{uuid}/traits
# Intended scope(s): project
#"placement:resource_providers:traits:delete": "rule:admin_or_service_api or rule:agent_api"

# List the changes to a provider's traits, newest first.
# GET  /resource_providers/{uuid}/traits/history
# Intended scope(s): project
#"placement:resource_providers:traits:history": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# List the aggregates that a provider is in.
# GET  /resource_providers/{uuid}/aggregates
# Intended scope(s): project
#"placement:resource_providers:aggregates:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Put a provider in these aggregates and no others.
# PUT  /resource_providers/{uuid}/aggregates
# Intended scope(s): project
#"placement:resource_providers:aggregates:update": "rule:admin_or_service_api or rule:agent_api"

# Show whether a provider is enabled, and whether it is reporting.
# GET  /resource_providers/{uuid}/status
# Intended scope(s): project
#"placement:resource_providers:status:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Enable or disable a provider, and with it all that lies beneath.
# PUT  /resource_providers/{uuid}/status
# Intended scope(s): project
#"placement:resource_providers:status:update": "rule:admin_or_service_api or rule:agent_api"

# Say that a provider is alive, for `ttl` seconds from now.
# POST  /resource_providers/{uuid}/heartbeat
# Intended scope(s): project
#"placement:resource_providers:heartbeat:update": "rule:admin_or_service_api or rule:agent_api"

# Forget a provider's heartbeat, so that it is unmonitored again.
# DELETE  /resource_providers/{uuid}/heartbeat
# Intended scope(s): project
#"placement:resource_providers:heartbeat:delete": "rule:admin_or_service_api or rule:agent_api"

# Show what a consumer holds.
# GET  /allocations/{consumer_uuid}
# Intended scope(s): project
#"placement:allocations:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Make a consumer hold exactly these allocations.
# PUT  /allocations/{consumer_uuid}
# Intended scope(s): project
#"placement:allocations:update": "rule:admin_or_service_api or rule:scheduler_api"

# Write the allocations of several consumers, all or none.
# POST  /allocations
# Intended scope(s): project
#"placement:allocations:manage": "rule:admin_or_service_api or rule:scheduler_api"

# Release all that a consumer holds.
# DELETE  /allocations/{consumer_uuid}
# Intended scope(s): project
#"placement:allocations:delete": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# List what each consumer holds of a provider.
# GET  /resource_providers/{uuid}/allocations
# Intended scope(s): project
#"placement:resource_providers:allocations:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Show how much of each of a provider's inventories is in use.
# GET  /resource_providers/{uuid}/usages
# Intended scope(s): project
#"placement:resource_providers:usages": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Show what a project's consumers hold in all.
# GET  /usages
# Intended scope(s): project
#"placement:usages": "rule:admin_or_project_reader_or_service_api or rule:scheduler_api or (rule:tenant_api and project_id:%(project_id)s)"

# List the ways in which a request fits, each ready to be claimed.
# GET  /allocation_candidates
# Intended scope(s): project
#"placement:allocation_candidates:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Tell how many hosts each part of a candidates query leaves, and
# which come closest.
# GET  /allocation_candidates/explain
# Intended scope(s): project
#"placement:allocation_candidates:explain": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Rank the hosts for a request and, given consumers, claim for all of
# them or none.
# POST  /schedule
# GET  /identity
# POST  /schedule/verdicts
# Intended scope(s): project
#"placement:schedule": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# List the consumers that pass every filter, with what they hold.
# GET  /consumers
# Intended scope(s): project
#"placement:consumers:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show a consumer, with what it holds.
# GET  /consumers/{consumer_uuid}
# Intended scope(s): project
#"placement:consumers:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Let a lease run from now, for `ttl` seconds or else for as long as
# it last did.
# POST  /consumers/{consumer_uuid}/renew
# Intended scope(s): project
#"placement:consumers:renew": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# List the consumers that have preempted others, and for which room is
# held.
# GET  /holds
# Intended scope(s): project
#"placement:holds:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# List the moves that make room for a request, or that empty some
# hosts. It only reads.
# POST  /plans
# Intended scope(s): project
#"placement:plans": "rule:admin_or_service_api or rule:scheduler_api"

# Claim a second place for a consumer, on another host.
# POST  /consumers/{consumer_uuid}/move
# POST  /consumers/{consumer_uuid}/move/finish
# DELETE  /consumers/{consumer_uuid}/move
# Intended scope(s): project
#"placement:consumers:move": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# Give a consumer other groups, at once and on its own host.
# POST  /consumers/{consumer_uuid}/resize
# Intended scope(s): project
#"placement:consumers:resize": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# Book providers for a window, chosen as `/schedule` would: for all
# copies or none.
# POST  /reservations
# Intended scope(s): project
#"placement:reservations:create": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# List the reservations that pass every filter. Only `since` finds
# those that have ended.
# GET  /reservations
# Intended scope(s): project
#"placement:reservations:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show a reservation, with its copies and whether they are at risk.
# GET  /reservations/{reservation_uuid}
# Intended scope(s): project
#"placement:reservations:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Move a reservation's end, and that of its claims.
# PUT  /reservations/{reservation_uuid}
# Intended scope(s): project
#"placement:reservations:update": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# Book the unclaimed copies that are at risk anew, as far as there is
# room.
# POST  /reservations/{reservation_uuid}/heal
# Intended scope(s): project
#"placement:reservations:heal": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# Cancel a reservation. Its claims with a `ttl` get notice, and the
# others are released.
# DELETE  /reservations/{reservation_uuid}
# Intended scope(s): project
#"placement:reservations:delete": "rule:admin_or_service_api or rule:scheduler_api or rule:tenant_api"

# Claim for a pod that is on its host already, whatever quotas and
# bookings say.
# POST  /schedule/adopt
# Intended scope(s): project
#"placement:schedule:adopt": "rule:admin_or_service_api or rule:scheduler_api"

# Say of each of some hosts whose leaving would make a pod fit, and
# change nothing.
# POST  /schedule/victims
# Intended scope(s): project
#"placement:schedule:victims": "rule:admin_or_service_api or rule:scheduler_api"

# Report what a host's kubelet has given to pods, and correct their
# claims.
# POST  /reports/pods
# Intended scope(s): project
#"placement:reports:pods": "rule:admin_or_service_api or rule:agent_api"

# List the quotas, each with its project's use.
# GET  /quotas
# Intended scope(s): project
#"placement:quotas:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show a project's limits and what it may borrow, and how much of each
# it uses.
# GET  /quotas/{project_id}
# Intended scope(s): project
#"placement:quotas:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Replace a project's limits and what it may borrow. A class with
# neither is not limited.
# PUT  /quotas/{project_id}
# PATCH  /quotas/{project_id}
# Intended scope(s): project
#"placement:quotas:update": "rule:admin_or_service_api"

# Remove all of a project's limits and borrows.
# DELETE  /quotas/{project_id}
# Intended scope(s): project
#"placement:quotas:delete": "rule:admin_or_service_api"

# List the claims that have ended and that overlap a period, in the
# order of their ends.
# GET  /history/claims
# Intended scope(s): project
#"placement:history:claims": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show the hours for which each class was held, or booked and not
# claimed, in a period.
# GET  /history/usage
# Intended scope(s): project
#"placement:history:usage": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# List what has changed and who changed it, oldest first, or wait for
# the next change.
# GET  /events
# Intended scope(s): project
#"placement:events:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# List the pools.
# GET  /pools
# Intended scope(s): project
#"placement:pools:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show a pool, and which of its hosts are waiting to apply its policy.
# GET  /pools/{name}
# Intended scope(s): project
#"placement:pools:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Create or replace a pool. Hosts that report later join it then.
# PUT  /pools/{name}
# PATCH  /pools/{name}
# Intended scope(s): project
#"placement:pools:update": "rule:admin_or_service_api"

# Delete a pool. Its hosts stay, and go back to the default policies.
# DELETE  /pools/{name}
# Intended scope(s): project
#"placement:pools:delete": "rule:admin_or_service_api"

# Show the topology as it was given.
# GET  /topology
# Intended scope(s): project
#"placement:topology:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Replace the whole topology.
# PUT  /topology
# Intended scope(s): project
#"placement:topology:update": "rule:admin_or_service_api"

# Show the hosts, capacity and use of each domain.
# GET  /topology/usage
# Intended scope(s): project
#"placement:topology:usage": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# List the maintenance windows.
# GET  /maintenance
# Intended scope(s): project
#"placement:maintenance:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Show a maintenance window, with the consumers and reservations on
# its hosts.
# GET  /maintenance/{name}
# Intended scope(s): project
#"placement:maintenance:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Create or replace a maintenance window, in which some hosts are
# withheld.
# PUT  /maintenance/{name}
# Intended scope(s): project
#"placement:maintenance:update": "rule:admin_or_service_api"

# Delete a maintenance window, which ends it at once.
# DELETE  /maintenance/{name}
# Intended scope(s): project
#"placement:maintenance:delete": "rule:admin_or_service_api"

# Show a provider's cores, its reserved CPUs, and which consumer has
# which.
# GET  /resource_providers/{uuid}/cpus
# Intended scope(s): project
#"placement:resource_providers:cpus:show": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Report a provider's cores. Every PCPU claim on it then gets exact
# ids.
# PUT  /resource_providers/{uuid}/cpus
# Intended scope(s): project
#"placement:resource_providers:cpus:update": "rule:admin_or_service_api or rule:agent_api"

# Replace the inventories of several providers, and the allocations on
# them, in one step.
# POST  /reshaper
# Intended scope(s): project
#"placement:reshaper:reshape": "rule:service_api"

# List whole trees, with all that their providers have.
# GET  /trees
# GET  /trees/summary
# Intended scope(s): project
#"placement:trees:list": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:tenant_api"

# Retire a host: delete its whole tree in one transaction.
# DELETE  /trees/{uuid}
# Intended scope(s): project
#"placement:trees:delete": "rule:admin_or_service_api"

# Show capacity and use by pool and class, and the most that still
# fits one NUMA node.
# GET  /fleet/usage
# Intended scope(s): project
#"placement:fleet:usage": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Make pools, trees and the topology match a description, all of them
# or none.
# POST  /fleet/apply
# Intended scope(s): project
#"placement:fleet:apply": "rule:admin_or_service_api"

# Show the pool and the policies under which a host is to report.
# GET  /reports/settings
# Intended scope(s): project
#"placement:reports:settings": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api"

# Report all the hardware that a host has now, and keep it up as a
# heartbeat does.
# POST  /reports
# Intended scope(s): project
#"placement:reports:create": "rule:admin_or_service_api or rule:agent_api"

# Say whether a network export is the same space as another.
# PUT  /resource_providers/{uuid}/export
# Intended scope(s): project
#"placement:resource_providers:export:update": "rule:admin_or_service_api"

# Show the metrics of this server and of the fleet, for Prometheus.
# GET  /metrics
# Intended scope(s): project
#"placement:metrics": "rule:admin_or_service_api or rule:scheduler_api or rule:agent_api or rule:monitor_api"

