"""The yardstick for the threshold that the product chose."""


def best_edits_saved(review):
    return max(review.edits_saved(step / 100) for step in range(101))
