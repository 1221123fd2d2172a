"""What every step is given: the plan, the run's record, and an executor to do the work on."""
