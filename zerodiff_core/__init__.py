"""The science of zerodiff: data, stages, methods, evaluation and the predictor."""
