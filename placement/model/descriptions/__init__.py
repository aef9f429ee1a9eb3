"""What operators and agents say of the fleet: fleet files (`applying`), `pools` and `reports`."""
