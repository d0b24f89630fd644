"""Families whose mean depends on covariates."""
