"""Post-training int8 quantization for CPU inference."""
