"""From vectors to scores: the fitting and scoring that the tools, sweeps, packed models and estimators share."""
