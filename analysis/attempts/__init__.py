"""A job that was started several times, as one: its attempts, its goodput, and what each restart cost."""
