"""Where rows come from: synthetic designs, and the sites' tables with their one model matrix."""
