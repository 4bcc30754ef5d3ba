"""Times runs. A traced run has executors of its own, so the others carry no timer and no check."""
