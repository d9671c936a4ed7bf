"""`make gpu-check`. See docs/gpu.md."""
