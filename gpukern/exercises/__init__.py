"""`gk.Exercise`: grades a kernel against NumPy, the sanitizer, and limits on its figures."""

from gpukern.exercises.cases import Case
from gpukern.exercises.exercise import Exercise
from gpukern.exercises.grade import Grade

__all__ = ["Case", "Exercise", "Grade"]
