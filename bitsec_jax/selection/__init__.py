"""The public calls on one data set: `fit`, `compare` and `select`."""
