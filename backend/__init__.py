"""The service that joins Label Studio to the learner."""
