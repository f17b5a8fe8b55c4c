"""Which host's link is slow: from who sent and received each slow transfer, and from the hosts' own counters."""
