"""The science of zerodiff: data, stages, methods, evaluation and the predictor."""

__version__ = "0.2.0"
