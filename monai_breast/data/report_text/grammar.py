"""As much of a sentence's grammar as a report needs: what a word describes, what it is about, and what denies it."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from monai_breast.data.report_text.lexicon import ADJECTIVES, LESIONS, NOUNS, SUBJECTS
from monai_breast.data.report_text.terms import terms_of

_REACH = 8  # in terms
_NEGATIONS = {"no", "not", "non", "without", "neither", "nor", "absence", "absent", "negative", "free", "than"}
_NEGATIONS |= {"lack", "lacks", "lacking"}
_NOT_NEGATIONS = (
    "(?:no|not|without) (?:(?:significant|significantly|interval|appreciable) )*(?:changed?|increase|decrease|only)"
    "|(?<!rather )than"
)
_NOT_SEEN = (
    "(?:(?:absent|none|no|negative)(?= ,| $)|resolved|(?:not|no longer) (?:seen|present|identified|evident|observed"
    "|noted|detected|visible|demonstrated|found))(?= )"
)
_NEGATED_AFTER = re.compile(f"(?:(?:is|are|was|were|has|have|:|ENHANCEMENT|MARGIN|SHAPE|CURVE|MASS) )*{_NOT_SEEN}")
_LIST_NEGATED_AFTER = re.compile(rf"(?:,|and|or) (?:(?!is |with |but )\S+ ){{1,16}}?(?:are|were) (?:all )?{_NOT_SEEN}")
_HEDGES = (
    r"possible|possibly|questionable|equivocal|partially circumscribed|whether|(?:rule|ruled) out|excluded?|\?|: n a"
    "|(?:not|cannot)(?: be)? (?:assess|evaluat|determin)\\w+"
)
# What follows, up to a comma, is not today's state.
_NOT_NOW = "if|unless|formerly|previously(?! (?:seen|described|noted|identified|demonstrated|biopsied|reported))"
_TURNS = {"but", "however", "although", "though", "while", "whereas", "which", "with", "there", "except", "apart"}
# Where the search for the noun that an adjective describes stops.
_STOPS = _TURNS | {"is", "are", "on", "at", "of", "without", "no", "showing", "shows", "has", "followed", "then", ":"}
_VERBS = {"is", "are", "was", "shows", "has", "with", "there"}
_PLACING = {"in", "near", "to", "from", "with"}  # after these, a tissue is only where the lesion lies
_PREDICATE = re.compile(r"(\S+) (?:phase |pattern )?(?:is|are|:|appears?) (?:\w+ly |not )?$")


class Sentence:
    """Places are indices into its terms. `inherited` is what it speaks of if it names nothing, as in "It is oval"."""

    def __init__(self, raw: str, inherited: str = "MASS") -> None:
        self.raw, self.inherited, self.terms = raw, inherited, terms_of(raw)
        self.names = [term.name for term in self.terms]
        self.line = f" {' '.join(self.names)} "
        self.inert = {at for first, last in self.find(_NOT_NEGATIONS) for at in range(first, last + 1)}

    def find(self, pattern: str) -> Iterator[tuple[int, int]]:
        """The first and last place of each match."""
        for match in re.finditer(rf"(?<= )(?:{pattern})(?= )", self.line):
            yield self.line.count(" ", 0, match.start()) - 1, self.line.count(" ", 0, match.end()) - 1

    def words(self, *places: int) -> str:
        """As they were written, from the first place to the last."""
        return " ".join(self.raw[self.terms[min(places)].start : self.terms[max(places)].end].split())

    def affirms(self, pattern: str) -> bool:
        return any(self.denial(last, last) is None for _, last in self.find(pattern))

    def hedges(self, at: int) -> bool:
        """Whether a word of doubt stands in the same clause, or it speaks of another time."""
        if any(first < at and "," not in self.names[first:at] for first, _ in self.find(_NOT_NOW)):
            return True
        spans = (self.names[min(at, hedge) + 1 : max(at, hedge)] for hedge, _ in self.find(_HEDGES))
        return any(len(between) < _REACH and not {",", *_TURNS}.intersection(between) for between in spans)

    def nouns(self, at: int, fitting: Collection[str]) -> list[int | None]:
        """What an adjective describes: the next noun, or in "the margin is irregular" the last. None is the subject."""
        later = self._next_noun(at, fitting)
        if later is None:
            earlier = next((place for place in range(at - 1, -1, -1) if self.names[place] in NOUNS), None)
            return [earlier if earlier is None or self.names[earlier] in fitting or self._predicate_of(at) else None]
        if self.names[later] in ("ENHANCEMENT", "rim", "t2") and self.names[at + 1] in (",", "and"):
            return [None]  # as in "irregular and heterogeneously enhancing"
        both = self.names[later : later + 3] in (["SHAPE", "and", "MARGIN"], ["MARGIN", "and", "SHAPE"])
        return [later, later + 2] if both else [later]

    def _next_noun(self, at: int, fitting: Collection[str]) -> int | None:
        found = None
        for place in range(at + 1, min(at + _REACH, len(self.names))):
            name, following = self.names[place], "".join(self.names[place + 1 : place + 2])
            predicate_ends = name in (",", "and") and self._predicate_of(at) in NOUNS
            if name in _STOPS or following == ":" or (name == "in" and following in ("the", "")) or predicate_ends:
                break
            if name in NOUNS:
                found = place
                # In "oval, rim enhancing mass", the words between only describe the mass as well.
                passed = name in ("ENHANCEMENT", "rim", "t2", "SHAPE") and name not in fitting
                if not passed or self.names[at : at + 2] == ["irregular", "rim"]:
                    break
        return found

    def _predicate_of(self, at: int) -> str | None:
        match = _PREDICATE.search(f"{' '.join(self.names[max(0, at - 5) : at])} ")
        return match[1] if match else None

    def subject(self, first: int, last: int) -> str:
        """The mass, tissue, node or cyst that these terms are about, in the singular."""
        ahead = list(self.names[first : last + 1])
        for name in self.names[last + 1 : last + _REACH]:
            if name in (*_STOPS, "in", "and") or (name == "," and NOUNS.intersection(ahead)):
                break
            ahead.append(name)
        behind = (
            self.names[at]
            for at in range(first - 1, -1, -1)
            if self.names[at] in LESIONS or not _PLACING.intersection(self.names[max(0, at - 3) : at])
        )
        named = (name for name in (*ahead, *behind) if name in SUBJECTS)
        return next(named, self.inherited).removesuffix("ES")

    def next_subject(self) -> str:
        """Only a lesion, cyst or node is still meant in the next sentence."""
        named = [name for at, name in enumerate(self.names) if name in SUBJECTS and self.denial(at, at) is None]
        return next((name for kind in (LESIONS, ("CYST", "NODE")) for name in named if name in kind), self.inherited)

    def denial(self, at: int, last: int, *, in_lists: bool = True) -> tuple[int, int] | None:
        """The places of the words that negate the term `at`, in a phrase that ends at `last`.

        Args:
            at: The term.
            last: After this may come "is absent".
            in_lists: Whether a negation reaches it across a comma or "and" even if the list has no "or".
        """
        rest, opens = f"{' '.join(self.names[last + 1 :])} ", not _VERBS.intersection(self.names[:at])
        if after := _NEGATED_AFTER.match(rest) or (opens and _LIST_NEGATED_AFTER.match(rest)):
            return last, last + 1 + after[0].count(" ")
        near = {*self.names[max(0, at - 3) : at], *takewhile(lambda name: name not in _TURNS, self.names[at:])}
        listed = bool(near & {"or", "nor"} or {"evidence", "sign", "signs"}.intersection(self.names[:at]))
        for place in range(at - 1, -1, -1):
            name = self.names[place]
            if name in _NEGATIONS and place not in self.inert and (name != "non" or place == at - 1):
                # In "not circumscribed (spiculated)", the first adjective takes all of it.
                taken = name == "not" and place < at - 1 and self.names[place + 1] in ADJECTIVES and not listed
                return None if self.names[place + 1] == "," or taken else (place, place)
            if self._ends_negation(place, listed=in_lists or listed):
                return None
        return None

    def _ends_negation(self, place: int, *, listed: bool) -> bool:
        before, name, following = self.names[place - 1], self.names[place], self.names[place + 1]
        if name in (",", "and"):
            return not listed or following in ("a", "an", "the", "it", "shows", "has")
        # In "no washout in the oval mass" the denial is used up, but not in "no invasion of the skin".
        placed = name in ("in", "within", "of") and following in ("the", "this")
        return name in _TURNS or (placed and before not in ("invasion", "thickening", "retraction", "evidence"))
