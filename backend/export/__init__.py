"""What leaves the workspace: the dataset and the model."""
