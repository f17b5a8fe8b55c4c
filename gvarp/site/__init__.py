"""Tracing every job of a Slurm cluster, through its TaskProlog and TaskEpilog. Both run as the job's user."""
