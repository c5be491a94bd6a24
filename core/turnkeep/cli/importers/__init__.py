"""Conversations as turnkeep and other programs save them, one module for each shape.

A shape's module has `recognises`, which tells it from the others, and `read`.
"""
