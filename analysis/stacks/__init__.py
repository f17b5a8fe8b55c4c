"""Where the time is, and which functions grew: from the sampled stacks."""
