"""Images and labels: reading, writing and augmenting them."""
