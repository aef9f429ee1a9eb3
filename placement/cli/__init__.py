"""The commands that talk to the service. They are cliff commands, listed in setup.cfg.

Read it in this order:

- `connection` has the connection options and the base class of every command.
- `bases` adds the base classes for listing and changing things.
- `commands` has the operators' commands, which find providers by name with `lookup`.
- `typed` and `times` read what people type, and `suggestions` answers a mistyped name.
- `schedule_options` turns the options of `schedule` and `explain` into a request.
- `claiming` finds whose a claim is, and waits for it.
- `fleet_files` has `placement export` and `placement apply`.
- `topology_files` has `placement topology`.
- `comparing` has `placement compare`.
- `run` has the options of `placement run`, and `jobs` does its work.
- `moves` has `placement plan`, and `placement consumer move` and `resize`.
- `claim_variables` tells a user's command about its claim.
- `cells`, `tables`, `drawing`, `explanations` and `terminal` format output.
- `help_layout` orders the options in every command's `--help`.
- `openstack_plugin` makes the commands available as `openstack placement`.

A command imports the client only when it runs, so that `--help` loads no HTTP library.
"""
