"""From a file, a data frame or an array to typed columns."""
