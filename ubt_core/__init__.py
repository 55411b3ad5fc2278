"""Semi-supervised object detection with Unbiased Teacher. Start from `ubt_core.api`."""
