"""`make gpu-check`. See docs/contributing/gpu.md."""
