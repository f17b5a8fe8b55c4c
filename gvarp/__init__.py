"""Which rank was slow, when, why, and what it cost."""
