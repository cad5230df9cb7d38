"""The logistic model: its matrix, loss and derivatives, one Newton solver, and inference. NumPy alone."""
