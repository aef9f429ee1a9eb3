"""The application in the test's process, and the requests and fleets that tests give it."""
