"""A run's policy as a folder that needs only NumPy and ONNX Runtime."""
