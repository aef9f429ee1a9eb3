"""What a Linux host has, as sysfs and procfs tell it."""
