"""Making the fleet agree with a description of its pools and providers.

No rule is repeated here: each part is written by the function that its own route calls.
Read in this order:

- `transaction`: the whole operation.
- `pool_changes`: the pools, which are written first.
- `present`: what the described providers have now.
- `fleet_records`: what fleet files last said of them.
- `plan`: what they are to have, by the next two.
- `reported`: which parts are left to a host's agent.
- `merging`: which parts are left to whoever else set them.
- `differences`: which of their parts must change.
- `writer`: writing one part of one provider.
- `new_trees`: the bulk path for hosts that do not exist yet.
"""
