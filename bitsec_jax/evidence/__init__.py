"""Other standards of evidence: tests of two models, and checks of fit."""
