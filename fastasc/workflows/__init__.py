"""The verbs: train, evaluate, cross-validate, predict."""
