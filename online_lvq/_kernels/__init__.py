"""The maths, with a file for each idea."""
