"""LiteRT's Python API, so that a program which uses it changes only its import."""

from neurun.interpreter.interpreter import Interpreter, OpResolverType, load_delegate
from neurun.interpreter.signature_runner import SignatureRunner

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]
