"""One module for each step of a flow. A step takes the run, and gives its work to the run's executor."""
