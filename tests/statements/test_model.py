"""The sentence model, and the script that makes its weights."""

import subprocess
import sys
from importlib.resources import files

import pytest

from training import train
from turnkeep._sentences import classify
from turnkeep._sentences.model import KINDS


@pytest.mark.parametrize(
    ("sentence", "kind", "language"),
    [
        ("Please never use bold text in your answers.", "rule", "en"),
        ("My niece is allergic to walnuts.", "fact", "en"),
        ("I don't live in Bath anymore.", "change", "en"),
        ("Don't post the letter yet.", "task", "en"),
        ("Sorry, I meant Saturday.", "revise", "en"),
        ("How do I descale a kettle?", "ask", "en"),
        ("What did I tell you about the boiler?", "back", "en"),
        ("Thanks, that was quick!", "chat", "en"),
        ("Antworte mir ab jetzt immer auf Polnisch.", "rule", "de"),
        ("Soy alérgica a las nueces.", "fact", "es"),
        ("Je ne suis plus végétarien depuis mars.", "change", "fr"),
        ("Como faço para limpar o forno?", "ask", "pt"),
        ("Никогда не используй смайлики.", "rule", "ru"),
        ("我对核桃过敏。", "fact", "zh"),
        ("これからは必ず英語で答えてください。", "rule", "ja"),
        ("저는 호두 알레르기가 있어요.", "fact", "ko"),
    ],
)
def test_a_clear_sentence_gets_its_kind_and_language(
    sentence: str, kind: str, language: str
) -> None:
    reading = classify(sentence)
    assert (reading.kind, reading.language) == (kind, language)


@pytest.mark.parametrize("sentence", ["", "?", "\ud800", "ﷺ" * 900, 'a""' * 900, "İ一" * 900])
def test_any_text_gets_probabilities(sentence: str) -> None:
    reading = classify(sentence)
    assert sum(getattr(reading, kind) for kind in KINDS) == pytest.approx(1, abs=0.01)


def test_the_weights_are_small() -> None:
    assert len(files("turnkeep._sentences").joinpath("weights.bin").read_bytes()) < 1_500_000


def test_numpy_is_not_imported_before_a_sentence_is_read() -> None:
    program = "import sys, turnkeep._sentences; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_same_sentences_give_the_same_weights() -> None:
    examples = [each for each in train.read(train.SENTENCES) if each.language == "en"][::40]
    assert train.trained(examples) == train.trained(examples) != train.trained(examples[1:])
