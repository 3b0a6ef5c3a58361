"""The base model and predictor, calibration and metric accumulators."""
