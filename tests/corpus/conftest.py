import pytest

from tokenloom.config.sources import Clean, Source
from tokenloom.corpus.preview import Preview


@pytest.fixture
def read(tmp_path):
    def run(name, content=None, clean=None, whole=False, **settings):
        if content is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run.preview, source = (
            Preview(Clean.parse(clean)),
            Source.parse({"path": str(tmp_path / name), **settings}),
        )
        return [document.text for document in run.preview.of_sources((source if whole else source.for_training(),), "")]

    return run
