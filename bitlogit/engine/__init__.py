"""Running a job over any transport, and answering its requests."""
