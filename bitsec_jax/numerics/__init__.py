"""Samplers, optimisers and linear algebra that know nothing of models."""
