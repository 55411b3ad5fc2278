"""How good boxes are: COCO AP, and the human edits they save."""
