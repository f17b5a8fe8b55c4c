"""Tools that know nothing of the method: tables, time axes, options and workers."""
