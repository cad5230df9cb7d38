"""A run whose rows are on devices, one each. To the estimator, the fleet is a single site."""
