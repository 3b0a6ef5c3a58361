"""The code in the README and the manual, run as typed on tiny models and data."""

import contextlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from tiny import FIXTURES, ROOT, save_encoder

from rationale_plugins import demo
from rationale_plugins.common import configs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Commands that `.ci/run` itself runs, or that only change the shell's state.
SETUP_COMMANDS = ("make ", "pip install", "python -m rationale_plugins install", "source ")


@pytest.fixture(scope="module")
def clone(allennlp, bert, get_encoder_path, get_nli_path, get_qa_path, tmp_path_factory):
    """A clone after `make demo`. Directories named like the checkpoints replace downloads."""
    directory = tmp_path_factory.mktemp("clone")
    shutil.copytree(FIXTURES, directory / "fixtures")
    for name, source in {
        "cross-encoder/ms-marco-MiniLM-L6-v2": get_nli_path("bert", ("score",)),
        "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": get_nli_path("bert"),
        "cross-encoder/nli-MiniLM2-L6-H768": get_nli_path("bert"),
        "distilbert/distilbert-base-cased-distilled-squad": get_qa_path("distilbert"),
        "deepset/roberta-base-squad2": get_qa_path("roberta"),
        "roberta-base": get_encoder_path("roberta"),
    }.items():
        shutil.copytree(source, directory / name)
    encoder_options = {"hidden_size": 384, "num_hidden_layers": 1, "max_position_embeddings": 512}
    save_encoder("bert", directory / "sentence-transformers/all-MiniLM-L12-v2", **encoder_options)

    shutil.copytree(FIXTURES / "claims", directory / "data/fever")
    questions = {"train-v1.1": "train", "dev-v1.1": "val", "addsent": "new"}
    files = {
        f"squad/{name}.json": (FIXTURES / f"questions/{fixture_name}.jsonl").read_text()
        for name, fixture_name in questions.items()
    }
    frame = {"index": 1, "tags": ["B-ARG0", "B-V", "B-ARG1", "O"]}
    sentences = [[name, "has", "rain", "."] for name in ("Mars", "Venus", "Earth", "Ada", "Peru")]
    second_sentence = ["It", "is", "red", "and", "cold", "."]
    files["propbank/train.jsonl"] = "\n".join(
        json.dumps({"words": words, "verbs": [frame]}) for words in sentences
    )
    files["ontogum/train.jsonl"] = "\n".join(
        json.dumps({"sentences": [words, second_sentence], "clusters": [[[0, 0], [4, 4]]]})
        for words in sentences
    )
    for name, text in files.items():
        (directory / "data" / name).parent.mkdir(exist_ok=True)
        (directory / "data" / name).write_text(text)
    with contextlib.chdir(directory), pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo, "_run_allennlp", allennlp)
        demo.main()
    return directory


def test_demo_writes_report_for_each_system(clone):
    assert "spare filter" in (clone / "runs/demo_responses/report.html").read_text()
    assert "The Sahara is in South America." in (clone / "runs/demo/report.html").read_text()
    assert "weakest link, gap" in (clone / "runs/demo_answers/report.html").read_text()


def test_demo_replaces_its_previous_run(allennlp, clone, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(clone, tmp_path / "clone"))
    monkeypatch.setattr(demo, "_run_allennlp", allennlp)
    monkeypatch.setattr(demo, "_DEMOS", {"demo": demo._DEMOS["demo"]})
    previous_time = (archive := Path("runs/demo/model.tar.gz")).stat().st_mtime_ns
    demo.main()
    assert archive.stat().st_mtime_ns > previous_time


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(allennlp, clone, page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(clone, tmp_path / "clone"))
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        # A block that starts with a file name in a comment is that file's content.
        if file_name := re.match(r"(?:#|<!--) (\w+\.(?:py|xml))( -->)?\n", code):
            Path(file_name[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "json":
            json.loads(code)
        elif language == "jsonnet":
            Path("mine.jsonnet").write_text(code)
            configs.load_config("mine.jsonnet")
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line and not line.startswith(SETUP_COMMANDS):
                program, *arguments = shlex.split(line, comments=True)
                assert program == "allennlp", line
                allennlp(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors
