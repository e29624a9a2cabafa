"""Pretrained networks for images and text."""
