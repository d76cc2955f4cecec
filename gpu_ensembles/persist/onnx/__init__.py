"""Export to ONNX. Only `protobuf.py` imports the optional onnx package."""
