"""Rule-based coreference resolution for repeated names, repeated nouns and pronouns."""

from collections import defaultdict, deque
from collections.abc import Iterable

from rationale_plugins.graphs.parse import Cluster, Parse

_PERSONAL = {"he", "him", "she", "her", "himself", "herself"}
_NEUTER = {"it", "itself"}
_PLURAL = {"they", "them", "themselves"}
_DEFINITE_DETERMINERS = {"the", "this", "that", "these", "those"}
# The number of preceding mentions that are candidate antecedents of a pronoun.
MAX_ANTECEDENTS = 24


def find_clusters(parse: Parse) -> list[Cluster]:
    """Return the coreference clusters of `parse`. Each mention's span is its head word."""
    # Maps each mention to the first mention of its entity.
    referents: dict[int, int] = {}
    latest_by_key: dict[str, int] = {}
    recent_mentions: deque[int] = deque(maxlen=MAX_ANTECEDENTS)
    # The entities of personal pronouns, which "it" cannot refer to.
    persons: set[int] = set()
    for mention in (index for index in range(len(parse)) if _is_mention_head(parse, index)):
        key = _get_match_key(parse, mention)
        if parse.pos[mention] == "PRON":
            excluded = persons if key in _NEUTER else ()
            candidates = [index for index in recent_mentions if referents[index] not in excluded]
            antecedent = _resolve_pronoun(parse, mention, candidates, referents)
        elif parse.pos[mention] == "PROPN" or _is_anaphoric(parse, mention):
            antecedent = latest_by_key.get(key)
        else:
            antecedent = None
        referents[mention] = mention if antecedent is None else referents[antecedent]
        recent_mentions.appendleft(mention)
        if key in _PERSONAL:
            persons.add(referents[mention])
        latest_by_key[key] = _find_described_mention(parse, mention, referents)
        if parse.pos[mention] == "PROPN":
            latest_by_key.setdefault(parse.words[mention].lower(), mention)
    clusters = defaultdict(list)
    for mention, referent in referents.items():
        clusters[referent].append((mention, mention + 1))
    return [cluster for cluster in clusters.values() if len(cluster) > 1]


def _is_mention_head(parse: Parse, index: int) -> bool:
    pos, relation = parse.pos[index], parse.relations[index]
    if relation == "cc":  # The conjunction is the head of "Ada and Bo".
        return parse.pos[parse.heads[index]] in ("NOUN", "PROPN")
    if pos == "PRON":
        return parse.words[index].lower() in _PERSONAL | _NEUTER | _PLURAL
    return pos in ("NOUN", "PROPN") and relation not in ("compound", "nmod")


def _get_match_key(parse: Parse, head: int) -> str:
    """Return the full name, so that "Route 5" differs from "Route 6", or else the head word."""
    modifiers = parse.get_dependents(head, "compound", "nummod")
    indices = sorted([head, *modifiers]) if parse.pos[head] == "PROPN" else [head]
    return " ".join(parse.words[index].lower() for index in indices)


def _is_anaphoric(parse: Parse, head: int) -> bool:
    """Return whether the noun is definite and unmodified, unlike "the top of the hill"."""
    determiners = (parse.words[index].lower() for index in parse.get_dependents(head, "det"))
    is_modified = parse.get_dependents(head, "prep", "relcl", "amod", "nummod")
    return not is_modified and not _DEFINITE_DETERMINERS.isdisjoint(determiners)


def _find_described_mention(parse: Parse, mention: int, referents: dict[int, int]) -> int:
    """Return `Zeta` for `town` in "Zeta is a town" or "Zeta, a town"; otherwise `mention`."""
    head, relation = parse.heads[mention], parse.relations[mention]
    if relation == "appos" and head in referents:
        return head
    subjects = parse.get_dependents(head, "nsubj") if relation == "attr" else []
    return next((subject for subject in subjects if subject in referents), mention)


def _resolve_pronoun(
    parse: Parse, pronoun: int, candidates: Iterable[int], referents: dict[int, int]
) -> int | None:
    """Return the first compatible subject in `candidates`, or else the first compatible one."""
    form = parse.words[pronoun].lower()
    pronoun_class = next(forms for forms in (_PERSONAL, _NEUTER, _PLURAL) if form in forms)

    def is_compatible(index: int) -> bool:
        if parse.pos[index] == "PRON":
            return parse.words[index].lower() in pronoun_class
        if parse.heads[index] == parse.heads[pronoun]:  # In "Ada met her", `her` is not Ada.
            return form.endswith(("self", "selves"))
        is_plural = parse.tags[index].endswith("S") or parse.relations[index] == "cc"
        if pronoun_class is _PERSONAL:
            is_name = parse.pos[referents[index]] == "PROPN"
            return is_name and not is_plural and not parse.get_dependents(index, "det")
        return is_plural == (pronoun_class is _PLURAL)

    compatible = list(filter(is_compatible, candidates))
    subjects = [index for index in compatible if _is_subject(parse, index)]
    return next(iter(subjects + compatible), None)


def _is_subject(parse: Parse, mention: int) -> bool:
    head = parse.heads[mention] if parse.relations[mention] == "cc" else mention
    return parse.relations[head].startswith("nsubj")
