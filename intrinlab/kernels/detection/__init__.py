"""What comes after a detector's network: filtering boxes, and grouping pixels."""
