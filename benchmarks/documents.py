"""Measure retrieval from a directory of documents.

    python benchmarks/documents.py recall
    python benchmarks/documents.py accuracy --count 100
    python benchmarks/documents.py scale --documents 10000

The directory has one Markdown file for each SciFact training abstract. `scale` adds synthetic
abstracts, made of random sentences of the real ones. Times are CPU seconds.
"""

import argparse
import json
import os
import random
import resource
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from claims import compute_hash

import rationale_plugins as rp
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.retrieval.index import DocumentIndex
from rationale_plugins.retrieval.store import CACHE_DIRECTORY_VARIABLE

NEUTRAL_LABEL = "NOT ENOUGH INFO"
FILES_PER_DIRECTORY = 1000

type Row = dict[str, Any]


def read_rows() -> list[Row]:
    """Return the (claim, abstract) rows, each with the name of the abstract's `file`."""
    with Path(expand_path("$RATIONALE_DATA/claims/scifact-train.jsonl")).open() as file:
        return [row | {"file": f"{row['id'].split('-')[1]}.md"} for row in map(json.loads, file)]


def group_claims(rows: list[Row], split: str) -> list[Row]:
    """Return a row for each claim of `split`, with `gold_files`: the abstracts with evidence."""
    claims: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row["label"] == NEUTRAL_LABEL):
        claim = claims.setdefault(row["claim"], row | {"gold_files": []})
        if row["label"] != NEUTRAL_LABEL:
            claim["gold_files"].append(row["file"])
    return [
        claim
        for claim in sorted(claims.values(), key=lambda claim: compute_hash(claim["id"]))
        if split in ("all", ("tuning", "test")[compute_hash(claim["documents"][0]["title"]) % 2])
    ]


def write_directory(directory: Path, rows: list[Row], document_count: int = 0) -> None:
    """Write the abstracts of `rows`, and synthetic ones up to a total of `document_count`."""
    abstracts = {row["file"]: row["documents"][0] for row in rows}

    def write_abstract(name: str, title: str, sentences: list[str]) -> None:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"# {title}\n\n{' '.join(map(str.strip, sentences))}\n")

    for name, abstract in abstracts.items():
        write_abstract(name, abstract["title"], abstract["sentences"])
    generator, originals = random.Random(0), list(abstracts.values())
    sentences = [sentence for abstract in originals for sentence in abstract["sentences"]]
    for index in range(document_count - len(abstracts)):
        original = generator.choice(originals)
        sample = generator.sample(sentences, len(original["sentences"]))
        write_abstract(f"{index // FILES_PER_DIRECTORY}/{index}.md", original["title"], sample)


def measure_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def measure_recall(index: DocumentIndex, claims: list[Row]) -> Row:
    """Measure how often an abstract with evidence is retrieved, for the claims that have one."""
    claims = [claim for claim in claims if claim["gold_files"]]
    documents = [index.retrieve_document(claim["claim"]) for claim in claims]
    names = [{source.name for source in document.sources} for document in documents]
    pairs = zip(claims, names, strict=True)
    hit_count = sum(not files.isdisjoint(claim["gold_files"]) for claim, files in pairs)
    return {
        "claims": len(claims),
        "recall": hit_count / len(claims),
        "mean_files": sum(map(len, names)) / len(claims),
    }


def compare_inputs(index: DocumentIndex, claims: list[Row], model_options: Row) -> Row:
    """Measure accuracy and time with each claim's abstract and with `index`, interleaved."""
    models = {
        "abstract": rp.load("claims", **model_options),
        "directory": rp.load("claims", documents=index, **model_options),
    }
    results = {name: {"accuracy": 0.0, "seconds_per_claim": 0.0} for name in models}
    for claim in claims:
        for name, model in models.items():
            arguments = [claim["claim"], claim["documents"]][: 1 if model.documents else 2]
            if claim is claims[0]:
                model(*arguments)  # The first call initializes the encoder.
            verdict, seconds = measure_time(lambda: model(*arguments))  # noqa: B023
            results[name]["accuracy"] += (verdict.label == claim["label"]) / len(claims)
            results[name]["seconds_per_claim"] += seconds / len(claims)
    return {"claims": len(claims), **results}


def measure_scale(directory: Path, claims: list[Row]) -> tuple[DocumentIndex, Row]:
    """Measure indexing, an update with no changes, and retrieval."""
    initial_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    index, index_seconds = measure_time(lambda: DocumentIndex(directory))
    _, update_seconds = measure_time(index.update)
    _, search_seconds = measure_time(lambda: [index.retrieve_document(c["claim"]) for c in claims])
    return index, {
        "documents": index.summary.document_count,
        "text_mib": sum(path.stat().st_size for path in directory.rglob("*.md")) / 2**20,
        "index_mib": index.cache_path.stat().st_size / 2**20,
        "index_seconds": index_seconds,
        "update_seconds": update_seconds,
        "search_seconds_per_claim": search_seconds / len(claims),
        "added_peak_mib": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kib) / 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["recall", "accuracy", "scale"])
    parser.add_argument("--split", choices=["tuning", "test", "all"], default="test")
    parser.add_argument("--count", type=int, default=100, help="claims to check with the model")
    parser.add_argument("--documents", type=int, default=10_000, help="files, for `scale`")
    parser.add_argument("-o", "--overrides", type=json.loads, default={})
    args = parser.parse_args()
    rows = read_rows()
    claims = group_claims(rows, args.split)
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "documents")
        write_directory(directory, rows, args.documents if args.benchmark == "scale" else 0)
        os.environ[CACHE_DIRECTORY_VARIABLE] = temporary_directory
        index, results = measure_scale(directory, claims[:100])
        print(json.dumps(results), flush=True)
        if args.benchmark == "recall":
            print(json.dumps(measure_recall(index, claims)))
        elif args.count:
            options = {"overrides": args.overrides}
            print(json.dumps(compare_inputs(index, claims[: args.count], options)))


if __name__ == "__main__":
    main()
