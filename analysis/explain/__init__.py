"""Why they were slower, what that cost the job, and the words for it."""
