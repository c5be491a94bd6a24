"""Tells what a sentence is, and which sentences of a message the user wrote."""

from turnkeep._sentences.authorship import own_sentences
from turnkeep._sentences.model import Reading, classify
from turnkeep._sentences.splitting import sentence_spans

__all__ = ["Reading", "classify", "own_sentences", "sentence_spans"]
