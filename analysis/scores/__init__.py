"""What each cluster should take, and how each rank's time compares with that."""
