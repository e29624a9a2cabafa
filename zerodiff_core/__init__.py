"""The science of zerodiff: data, stages, methods, evaluation and the predictor."""

__version__ = "0.3.0"
