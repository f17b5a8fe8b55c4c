"""`gvarp watch`: follows a running job through its trace, and tells of slowdowns and hangs as they happen."""
