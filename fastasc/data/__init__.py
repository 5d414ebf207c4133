"""Users' files: audio, frames, manifests, folds and taxonomies."""
