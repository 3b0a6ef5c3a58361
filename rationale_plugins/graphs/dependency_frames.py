"""Frames from a dependency parse: each verb, with its dependents' phrases as arguments."""

from itertools import count

from rationale_plugins.graphs.parse import VERB_POS, Frame, LabelledSpan, Parse, WordSpan

# The closest PropBank role of each relation; "" is not an argument. Any other relation is "ARGM",
# since syntax does not determine a modifier's type.
_ROLES = {
    **dict.fromkeys(["nsubj", "csubj", "agent"], "ARG0"),
    **dict.fromkeys(["nsubjpass", "csubjpass", "dobj", "ccomp", "xcomp"], "ARG1"),
    **dict.fromkeys(["attr", "acomp", "oprd", "dative"], "ARG2"),
    **dict.fromkeys(["aux", "auxpass", "mark", "cc", "preconj", "punct", "prt", "expl"], ""),
    **dict.fromkeys(["det", "intj"], ""),
    "neg": "ARGM-NEG",
}
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
_ADNOMINAL_CLAUSES = ("relcl", "acl")
_BRACKET_AND_QUOTE_TAGS = {"-LRB-", "-RRB-", "``", "''"}


def extract_frames(parse: Parse) -> list[Frame]:
    """Return one frame for each predicate in `parse`."""
    verbs = [index for index in range(len(parse)) if _is_predicate(parse, index)]
    return [[("V", verb, verb + 1), *_find_arguments(parse, verb)] for verb in verbs]


def _find_phrase(parse: Parse, head: int, excluded: tuple[str, ...] = ()) -> WordSpan:
    """Return the contiguous span of `head`'s subtree, without its `excluded` relations."""
    subtree = {head}
    stack = [child for child in parse.children[head] if parse.relations[child] not in excluded]
    while stack:
        subtree.add(index := stack.pop())
        stack += parse.children[index]
    start = next(index for index in count(head, -1) if index - 1 not in subtree)
    end = next(index for index in count(head) if index not in subtree)
    words = [index for index in range(start, end) if index == head or _is_content(parse, index)]
    return words[0], words[-1] + 1


def _is_content(parse: Parse, index: int) -> bool:
    """Return False for a separator, which cannot start or end a phrase."""
    is_separator = parse.relations[index] in ("punct", "cc")
    return not is_separator or parse.tags[index] in _BRACKET_AND_QUOTE_TAGS


def _is_predicate(parse: Parse, index: int) -> bool:
    is_root = parse.relations[index] == "ROOT"
    if is_root and parse.get_dependents(index, *_SUBJECTS, "aux", "auxpass"):
        return True  # In a question, the tagger often labels the main verb as a noun.
    return parse.pos[index] in VERB_POS and not parse.is_auxiliary_or_modifier(index)


def _find_arguments(parse: Parse, verb: int) -> list[LabelledSpan]:
    arguments = []
    for child in parse.children[verb]:
        if role := _get_role(parse, verb, child):
            arguments.append((role, *_find_phrase(parse, child)))
    if parse.relations[verb] in _ADNOMINAL_CLAUSES:
        noun = parse.heads[verb]
        if not _is_predicate(parse, noun):
            arguments.append(("ARG1", *_find_phrase(parse, noun, _ADNOMINAL_CLAUSES)))
    elif (subject := _find_inherited_subject(parse, verb)) is not None:
        arguments.append(("ARG0", *_find_phrase(parse, subject, _ADNOMINAL_CLAUSES)))
    return [(role, start, end) for role, start, end in arguments if not start <= verb < end]


def _get_role(parse: Parse, verb: int, child: int) -> str:
    relation = parse.relations[child]
    is_copula_subject = relation == "nsubj" and parse.get_dependents(verb, "attr", "acomp")
    return "ARG1" if is_copula_subject else _ROLES.get(relation, "ARGM")


def _find_inherited_subject(parse: Parse, verb: int) -> int | None:
    """Return `Ada` for the second verb of "Ada sat and wrote" or "Ada wanted to write"."""
    governor = verb
    while not (subjects := parse.get_dependents(governor, *_SUBJECTS)):
        if parse.relations[governor] not in ("conj", "xcomp", "advcl"):
            return None
        governor = parse.heads[governor]
    return None if governor == verb or parse.relations[governor] == "relcl" else subjects[0]
