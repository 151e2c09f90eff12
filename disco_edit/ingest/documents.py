"""Documents, whose passages are stored as facts."""

from pathlib import Path


def document_sources(source: str) -> list[str]:
    """The `Fact.source` of each document in a file or a folder. A table is no document."""
    path = Path(source)
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    documents = (file for file in files if file.suffix.lower() in (".md", ".txt"))
    return [file.relative_to(path.parent).as_posix() for file in documents]
