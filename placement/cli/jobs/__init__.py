"""Running a command under a lease, on Linux."""
