"""The numbers that several steps of the method share. docs/method.md gives the reason for each."""

FEWEST_STEPS = 5  # make a loop
FALSE_ALARMS = 0.01  # the share of runs in which noise alone passes the search's bar
LEAST_SLOWDOWN = 0.05  # a smaller change of the step time is the wandering of any machine
UNEXPLAINED = 0.1  # the same where no cause shows
EARLY = 0.1  # of the steps; the first ones may be a warm-up, or show what was usual before a lasting slowdown
MATTERS, MATTERS_NS = 0.01, 60e9  # a finding costs this share of the run, or this long
MINOR_NS = 0.5e9  # a loss that matters less is still named from this length on
STEADY = 0.05  # the share of the time that a loss must take where no step shows it
EXPLAINS = 0.25  # the least share of a loss that a named cause accounts for
MOST = 0.75  # what "most" of the ranks, the steps or the time means
ALIKE = 3  # sizes within this factor of each other belong together
