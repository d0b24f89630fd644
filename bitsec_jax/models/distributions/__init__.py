"""Independent observations from one distribution."""
