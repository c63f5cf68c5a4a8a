"""Models as SQL queries and ONNX graphs, which predict without Python."""
