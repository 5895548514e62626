"""Find a text's near duplicate among those seen before, by MinHash."""

from typing import Any

import numpy as np

_SHINGLE = 5  # characters, since many languages have no spaces
_PERMUTATIONS = 128
# Texts with a common opening fill the same buckets, and each would be compared with all others.
# Near duplicates also meet in the buckets that come from the rest of their text.
_BUCKET_SIZE = 100


class SimilarTexts:
    """An index of texts, which finds those with this Jaccard similarity or more."""

    def __init__(self, threshold: float) -> None:
        from datasketch import MinHash, MinHashLSH

        self._threshold = threshold
        self._blank = MinHash(_PERMUTATIONS)
        # The index leans to finding too much; each candidate is then measured.
        self._index = MinHashLSH(min(threshold, 0.95), _PERMUTATIONS, weights=(0.05, 0.95))
        self._sketches: list[Any] = []
        self._names: list[str] = []

    def find_or_add(self, text: str, name: str) -> str | None:
        """Return the name of the earliest similar text, or remember this one."""
        shingles = {text[at : at + _SHINGLE] for at in range(max(1, len(text) - _SHINGLE + 1))}
        sketch = self._blank.copy()
        sketch.update_batch([shingle.encode(errors="surrogatepass") for shingle in shingles])
        if numbers := sorted(self._index.query(sketch)):
            equal = np.array([self._sketches[number] for number in numbers]) == sketch.hashvalues
            if (similar := equal.mean(axis=1) >= self._threshold).any():
                return self._names[int(numbers[similar.argmax()])]
        self._index.insert(number := len(self._names), sketch)
        for table, band in zip(self._index.hashtables, self._index.keys[number], strict=True):
            if len(table.get(band)) > _BUCKET_SIZE:
                table.remove_val(band, number)
        self._sketches.append(sketch.hashvalues)
        self._names.append(name)
        return None
