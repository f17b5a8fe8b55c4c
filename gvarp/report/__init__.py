"""What people read: heat files, figures and the report."""
