"""Plain torch modules."""

from fibonet.models.architecture import Architecture
from fibonet.models.fibonacci import Fibonacci, FibonacciNet
from fibonet.models.layers import Avg2MaxPool

__all__ = ["Architecture", "Avg2MaxPool", "Fibonacci", "FibonacciNet"]
