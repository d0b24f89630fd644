"""Scores, the bootstrap and the rules, for any models and any number of trials."""
