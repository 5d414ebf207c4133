"""Recipes, the stages that they consist of, and the models that they produce."""
