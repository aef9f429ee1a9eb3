"""Who holds what: `claims`, `reservations`, their `quotas` and their `history`."""
