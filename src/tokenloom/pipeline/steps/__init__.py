"""The steps of a run, as plain functions. Each takes immutable inputs, and the services that it uses."""
