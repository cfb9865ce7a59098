"""`make bench`: speed and accuracy, each as a ratio to a peer or a truth from the same run."""
