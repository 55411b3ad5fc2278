"""The job's status, scores, advice and health checks."""
