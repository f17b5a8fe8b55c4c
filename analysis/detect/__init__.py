"""Where and when ranks were slower than the run's noise explains."""
