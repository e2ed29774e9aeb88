"""The patches of format version 2, for the second reader. Written from docs/format.md alone."""

import io

GAPS, SWITCHES, LITERALS = range(3)


def read_code(stream, symbol_count):
    """For each state, its group's symbols and its number."""
    places = []
    while len(places) < 256:
        states, shape = stream.read(2)
        page, bits = divmod(shape, 16)
        symbols = [256 * page + low for low in stream.read(2**bits)] if bits < 8 else range(2**bits)
        assert max(symbols) < symbol_count, "a symbol of the alphabet"
        places += [(symbols, iter(range(states + 1, 513)))] * (states + 1)
    assert len(places) == 256, "the states of a code"
    groups = (places[int(f"{state:08b}"[::-1], 2)] for state in range(256))
    return [(symbols, next(numbers)) for symbols, numbers in groups]


class Model:
    def __init__(self, data):
        self.data, stream = data, io.BytesIO(data)
        (self.word,) = stream.read(1)
        self.codes = []
        for symbol_count, contexts_per_byte in (128 * self.word, 6), (512, 4), (517, 512):
            (count,) = stream.read(1)
            selected = stream.read(contexts_per_byte * self.word)
            codes = [read_code(stream, symbol_count) for _ in range(count)]
            self.codes.append([codes[number] for number in selected])
        assert stream.read() == b"", "the size of a model"


class Bits:
    def __init__(self, data):
        self.data, self.taken = data, 0
        self.state = self.field(8)

    def field(self, count):
        start, skipped = divmod(self.taken, 8)
        self.taken += count
        return (int.from_bytes(self.data[start : start + 8], "little") >> skipped) % 2**count

    def symbol(self, code):
        symbols, number = code[self.state]
        symbol = symbols[self.field(len(symbols).bit_length() - 1)]
        doublings = 9 - number.bit_length()
        self.state = (number << doublings) + self.field(doublings) - 256
        return symbol

    def number(self, slot):
        count = slot // 2 - 2
        return slot if slot < 8 else (2 + slot % 2) << count | self.field(count)


class Patch:
    def __init__(self, model, stored, base):
        self.codes, self.word, self.base, self.made = model.codes, model.word, base, bytearray()
        self.front, self.back = Bits(stored), Bits(stored[::-1])
        self.sources = [(base, 0)] * 4
        self.anchor, self.event = 0, 5
        self.differences, self.replacements = [0] * 4, [0] * 256
        self.forms = set()  # of its literals and switches, so that a test knows what it covers

    def decode(self, size):
        for _ in range(8 * len(self.front.data)):
            symbol = self.front.symbol(self.codes[GAPS][self._context(self.event)])
            slot, odd_bytes = divmod(symbol // 2, self.word)
            gap = self.front.number(slot) * self.word + odd_bytes
            assert len(self.made) + gap <= size, "a gap ends in the object"
            for _ in range(gap):
                self.made.append(self._predicted(len(self.made)))
            if len(self.made) == size:
                break
            gap_class = sum(gap >= least for least in (1, self.word, 8 * self.word))
            (self._switch if symbol % 2 else self._literal)(gap_class)
        else:
            raise AssertionError("more gaps than bits")
        assert self.front.taken + self.back.taken <= 8 * len(self.front.data), "the streams' room"
        return bytes(self.made)

    def _context(self, first):
        return first * self.word + len(self.made) % self.word

    def _predicted(self, position):
        holder, offset = self.sources[0]
        is_past_base = holder is self.base and position + offset >= len(holder)
        return 0 if is_past_base else holder[position + offset]

    def _literal(self, gap_class):
        position = len(self.made)
        at = position - position % self.word + (3 if self.word == 4 else 0)
        opcode = self.made[at] if at < position else self._predicted(at)
        symbol = self.back.symbol(self.codes[LITERALS][256 * self._context(gap_class > 0) + opcode])
        predicted = self._predicted(position)
        earlier = [*self.differences, self.replacements[predicted]]
        difference = earlier[symbol - 512] if symbol >= 512 else symbol - predicted * (symbol < 256)
        self.made.append((predicted + difference) % 256)
        self.differences = [difference, *self.differences[:3]]
        self.replacements[predicted] = difference
        self.event = gap_class
        self.forms.add(("literal", symbol if symbol >= 512 else symbol // 256))

    def _switch(self, gap_class):
        way, slot = divmod(self.front.symbol(self.codes[SWITCHES][self._context(gap_class)]), 64)
        if gap_class == 3 and self.sources[0][0] is self.base:
            self.anchor = self.sources[0][1]
        if way >= 6:
            source = self.sources.pop(1 + slot % 3)
        else:
            distance = self.front.number(slot) * (self.word if way >= 3 else 1)
            offsets = -distance, self.anchor - distance, self.anchor + distance
            source = self.base if way % 3 else self.made, offsets[way % 3]
        assert len(self.made) + source[1] >= 0, "a source starts in its holder"
        self.sources = [source, *self.sources[:3]]
        self.event = 4 if way >= 6 else 5
        self.forms.add(("switch", way if way < 6 else 6 + slot % 3))
