"""Bytes as text and JSON that get past a parser's first check. Small changes in give small changes out."""

import copy

from tests.unit.feishu.samples import ODD_VALUES, places_in


class Choices:
    """Reads its bytes as decisions, and zeros once they run out."""

    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, count):
        number = next(self._bytes, 0)
        return (number if count <= 256 else number << 8 | next(self._bytes, 0)) % count

    def among(self, options):
        return options[self.below(len(options))]

    def text(self, fragments, most=None):
        """A low byte is itself, and a high one is a fragment."""
        codes = list(self._bytes) if most is None else [self.below(256) for _ in range(self.below(most))]
        return "".join(chr(code) if code < 128 else fragments[code % len(fragments)] for code in codes)

    def json(self, keys, fragments, depth=5):
        kind = self.below(7 if depth else 3)
        if kind == 0:
            return copy.deepcopy(self.among(ODD_VALUES))
        if kind == 1:
            return self.among(keys)
        if kind == 2:
            return self.text(fragments, most=12)
        children = [self.json(keys, fragments, depth - 1) for _ in range(self.below(5))]
        if kind == 3:
            return children
        return {"tag": self.among(keys)} | {self.among(keys): child for child in children}

    def changed(self, value, keys, fragments):
        """A copy in which a few parts are replaced, moved under another key or repeated."""
        value = copy.deepcopy(value)
        for _ in range(self.below(4)):
            container, key = self.among(list(places_in(value)))
            new = self.json(keys, fragments) if self.below(2) else copy.deepcopy(container[key])
            if self.below(2):
                container[key] = new
            elif isinstance(container, dict):
                container[self.among(keys)] = new
            else:
                container += [new] * self.below(8)
        return value
