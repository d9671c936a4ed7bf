"""The activations and their gradients, by kind. Each module lists its own public names."""
