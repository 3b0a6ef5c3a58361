"""Recognizes the words of a generated response that are about the conversation, not its topic."""

import re

from rationale_plugins.formats.citations import NUMBERED_SOURCES, SOURCE_NOUN

_QUALIFIER = r"(?:given|provided|retrieved|available|above|supplied|attached|news|three|other)"
_SOURCES = (
    rf"(?:{NUMBERED_SOURCES}"
    rf"|(?:(?:the|these|this|those|your|both|all) )?(?:{_QUALIFIER} ){{0,2}}"
    rf"(?:(?:information|details) (?:(?:provided|given|available) )?(?:in|from) (?:the )?"
    rf"(?:{_QUALIFIER} )?)?"
    rf"(?:{NUMBERED_SOURCES}|{SOURCE_NOUN}|articles?|texts?|excerpts?|information|documentation"
    rf"|search results)(?: (?:provided|given|above|you provided))?)"
)
_REPORTING_VERB = (
    r"(?:also |further |then |clearly )?(?:say|state|mention|note|explain|suggest|indicate|report"
    r"|show|add|highlight|confirm|emphasize|conclude|describe|discuss|clarifie|list|provide)s?"
)
_INTERJECTION = (
    r"sure(?: thing)?|certainly|of course|absolutely|okay|ok|alright|hi(?: there)?|hey"
    r"|hello(?: there)?|good (?:morning|afternoon|evening)|no problem|well|unfortunately"
)
_CONNECTIVE = (
    r"additionally|also|however|furthermore|moreover|therefore|thus|hence|so|overall|finally"
    r"|meanwhile|lastly|next|then|first(?:ly)?|second(?:ly)?|alternatively|similarly|specifically"
    r"|in (?:addition|summary|short|conclusion|contrast|other words)|for (?:example|instance)"
    r"|on the other hand|to (?:summarize|sum up|answer (?:your|the) question)|that said"
)
# Words before a statement that add nothing to it.
_PREFACE = re.compile(
    rf"""(?:{_INTERJECTION}|{_CONNECTIVE})\s?[,!:]\s+"""
    rf"|(?:but|and) "
    rf"|(?:(?:short |final )?answer|a|note|summary|response|tl;dr|step \d+)\s?:\s+"
    rf"|(?:please |it(?: is|['\u2019]s) (?:also )?(?:important to|worth) )?not(?:e|ing) that "
    rf"|(?:it (?:appears|seems)|i (?:found|can (?:confirm|say|tell you))) that "
    rf"|(?:according to|based (?:solely )?(?:on|upon)|as per|per|from|in"
    rf"|as (?:stated|mentioned|noted|described|explained) in) {_SOURCES}\s?[,:]\s+"
    rf"|according to {_SOURCES} |{NUMBERED_SOURCES}:\s+"
    rf"|(?:the (?:article|passage|text)s?|{NUMBERED_SOURCES}) {_REPORTING_VERB}(?: that|:)? "
    r"|it (?:also (?:mentions|discusses|highlights)(?: that)?|can be concluded that) ",
    re.IGNORECASE,
)
# An attribution inside or at the end of a statement.
_ATTRIBUTION = re.compile(
    r",? \(?(?:according to|based on|as per|as (?:stated|mentioned|noted|described|seen) in) "
    rf"{_SOURCES}\)?(?=[.!,]|$| \()|\b{_SOURCES} {_REPORTING_VERB} that ",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    rf"(?:{_INTERJECTION}|good luck|best regards|regards|enjoy|cheers|you['\u2019]re welcome"
    r"|that['\u2019]s it|have a \w+ day|happy \w+ing)\W*$"
    r"|(?:(?:that|this)(?: is|['\u2019]s) an? |what an? )?(?:great|good|excellent) question"
    r"|thank(?:s| you)\b(?! to )|(?:i )?hope (?:this|that|it|these|you)\b"
    r"|(?:please )?(?:let (?:me|us) know|feel free|do(?: not|n['\u2019]t) hesitate)"
    r"|(?:hi|hello|hey|dear)(?: \w+\.?){1,3}[,!]$|as an ai\b"
    r"|for (?:more|further) (?:details|information), (?:please )?(?:see|refer to|consult) the"
    r"|let me \w+|(?:happy|glad) to \w+"
    r"|if you (?:have|need|want|would like|['\u2019]d like)\b.{0,80}"
    r"\b(?:let (?:me|us) know|feel free|just ask|please ask|i can|i['\u2019](?:d|m|ll)|hesitate)"
    r"|i(?: am|['\u2019]m|['\u2019]d be| would be| will be|['\u2019]ll be) (?:\w+ ){0,2}"
    r"(?:happy|glad|here|sorry)\b(?!.*\bbut\b)"
    r"|i (?:can|could|will) (?:\w+ )?(?:help|assist|provide|answer|explain|summarize|look)"
    r"|i apologi[sz]e\b(?!.*\bbut\b)",
    re.IGNORECASE,
)
_NEGATION = r"(?: not|n['\u2019]t)"
_ABSTENTION = re.compile(
    rf"\b{_SOURCES} (?:(?:do|does|did){_NEGATION}|never|fails? to) (?:\w+ly )?"
    r"(?:say|state|mention|provide|specify|contain|give|include|offer|address|discuss|cover"
    r"|explain|indicate|describe|answer|list|tell|have|make)\b"
    rf"|^{_SOURCES} (?:says?|contains?|gives?|provides?|makes?|has|have|(?:is|are)) "
    r"(?:no|nothing|silent)\b"
    rf"|^(?:none of|neither(?: of)?|no|nothing in) {_SOURCES} \w+"
    rf"|(?:{_NEGATION}|\bno)\b (?:\w+ ){{0,2}}(?:mention(?:ed)?|specified|stated|provided|given"
    rf"|covered|found|addressed|available|information)\b.{{0,120}}\b(?:in|by|from) {_SOURCES}\b"
    rf"|(?:is|are|was|were){_NEGATION} (?:\w+ly )?(?:mentioned|specified|stated)"
    r"(?:\W*$| (?:whether|if|how|what|why|when)\b)"
    r"|^there(?: is|['\u2019]s) (?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b"
    rf"|\b(?:unable|not able|not possible|impossible|difficult) to (?:\w+ly )?"
    rf"(?:answer\b|(?:determine|provide|say|give|tell)\b.{{0,160}}\b{_SOURCES}\b)"
    rf"|(?:^|, |\bbut )i(?: (?:do|could|did){_NEGATION}| can(?:not|['\u2019]t)"
    r"|(?: am|['\u2019]m| was) (?:unable|not able|not sure)| (?:have|found) no)\b",
    re.IGNORECASE,
)
# The second clause of "The passages do not give a price, but the plan includes 10 seats."
_CONTRAST = re.compile(r"[,;] (?:but|however,?|though|although) (?!i\b)", re.IGNORECASE)
_ANNOUNCEMENT = re.compile(
    r"(?:here|below)(?: is| are|['\u2019]s)\b(?![^:]*: \S)"
    rf"|(?:this|that) (?:\w+ )?(?:is|was|can be|comes) (?:\w+ )?(?:in|from|to|by) {_SOURCES}\W*$"
    r"|(?:sources?|references?|citations?)\s?:|(?:https?://|www\.)\S+$",
    re.IGNORECASE,
)


def find_statement_start(sentence: str) -> int | None:
    """Return the offset in `sentence` of what it asserts, or None if it asserts nothing."""
    start = 0
    while preface := _PREFACE.match(sentence, start):
        start = preface.end()
    statement = sentence[start:]
    if not any(map(str.isalnum, statement)) or statement.rstrip("\"'\u201d)*").endswith("?"):
        return None
    if _COURTESY.match(statement) or _ANNOUNCEMENT.match(statement):
        return None
    if abstention := _ABSTENTION.search(statement):
        if contrast := _CONTRAST.search(statement, abstention.end()):
            offset = find_statement_start(statement[contrast.end() :])
            return None if offset is None else start + contrast.end() + offset
        if _CONTRAST.search(statement[: abstention.end()]):
            return start
        return None
    return start


def remove_remarks(statement: str) -> str:
    """Remove attributions, and a final abstention such as "but the text does not say why"."""
    if contrast := _CONTRAST.search(statement):
        is_remark = find_statement_start(statement[contrast.end() :]) is None
        statement = statement[: contrast.start()] + "." if is_remark else statement
    return _ATTRIBUTION.sub("", statement)
