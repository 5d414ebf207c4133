"""Makes a source corpus out of data sets: merged classes, cuts, rooms and speeds."""
