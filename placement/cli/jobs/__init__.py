"""Running a command under a lease, on Linux.

There are three processes: `placement run` renews the lease, its child the keeper enforces the
deadlines, and the keeper's child is the command. Read the modules in this order:

- `attempts` claims and runs, and does both again after a preemption.
- `supervisor` starts the keeper and forwards signals to it.
- `lease` claims, renews and releases.
- `reservation` waits for a window, or books one.
- `devices` and `memory` keep the command to the GPUs and NUMA nodes of its claim.
- `shared_cpus` keeps one without `PCPU` off the CPUs of others.
- `credentials` keeps from it what `placement run` logs in with.
- `keeper` starts the command, and stops it before the lease can run out.
- `deadlines` is the memory that those two share.
- `processes` has the system calls that track and kill descendants.
"""
