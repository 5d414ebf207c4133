"""A model and its front end as an ONNX graph. Only an export imports these modules."""
