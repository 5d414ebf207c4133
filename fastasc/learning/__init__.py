"""Recipes, the stages that they run, and the models that come of them."""
