"""Selection of the predicates and arguments that become nodes. The paper does not specify it."""

from collections.abc import Sequence

from rationale_plugins.graphs.parse import Frame, LabelledSpan, Parse

# Modals, discourse markers, detached verb particles and relative pronouns.
_EXCLUDED_ROLE_PREFIXES = ("ARGM-MOD", "ARGM-DIS", "C-V", "R-")
_RELATIVE_TAGS = {"WDT", "WP", "WRB"}
_DO_FORMS = {"do", "does", "did"}
_BE_AND_HAVE_FORMS = {"is", "are", "was", "were", "has", "have", "had"}


def prune_frames(frames: Sequence[Frame], parse: Parse, wh_index: int | None) -> list[Frame]:
    """Return `frames` without auxiliaries, modifiers, contentless arguments and empty frames.

    `wh_index` is the index of a question's wh-word, whose arguments are always retained.
    """
    pruned = {
        ("V", start, end): [span for span in arguments if _is_node(span, parse, wh_index)]
        for (_, start, end), *arguments in frames
        if not parse.is_auxiliary_or_modifier(start)
    }
    if wh_index is not None:
        _merge_inverted_auxiliary(pruned, parse, wh_index)
    return [[predicate, *arguments] for predicate, arguments in pruned.items() if arguments]


def _is_node(argument: LabelledSpan, parse: Parse, wh_index: int | None) -> bool:
    role, start, end = argument
    if wh_index is not None and start <= wh_index < end:
        return True
    # For example, a stranded preposition, or a relative pronoun labelled without "R-".
    is_contentless = all(
        parse.pos[index] in ("ADP", "DET")
        or parse.tags[index] in _RELATIVE_TAGS
        or not any(map(str.isalnum, parse.words[index]))
        for index in range(start, end)
    )
    return not (is_contentless or role.startswith(_EXCLUDED_ROLE_PREFIXES))


def _merge_inverted_auxiliary(
    arguments: dict[LabelledSpan, list[LabelledSpan]], parse: Parse, wh_index: int
) -> None:
    """Merge the frame that models often give `was` in "What year was it built?" into `built`'s."""
    predicates = [predicate for predicate in arguments if predicate[1] > wh_index]
    if len(predicates) < 2 or not _is_auxiliary_of(parse, predicates[0][1], predicates[1][1]):
        return
    verb, merged = predicates[1][1], arguments[predicates[1]]
    for role, start, end in arguments.pop(predicates[0]):
        end = min(end, verb) if start <= verb else end
        if start < end and not any(start < right and left < end for _, left, right in merged):
            merged.append((role, start, end))


def _is_auxiliary_of(parse: Parse, auxiliary: int, verb: int) -> bool:
    if parse.get_dependents(verb, "aux", "auxpass", "mark") or parse.relations[verb] == "relcl":
        return False
    if parse.words[auxiliary].lower() in _DO_FORMS:
        return True
    # In "What is the bridge built in 1900?", the participle only modifies `bridge`.
    is_final = all(pos in ("ADP", "PUNCT", "ADV") for pos in parse.pos[verb + 1 :])
    return (
        parse.words[auxiliary].lower() in _BE_AND_HAVE_FORMS
        and parse.tags[verb] in ("VBN", "VBD")
        and (is_final or parse.relations[verb] not in ("acl", "amod", "conj", "advcl"))
    )
