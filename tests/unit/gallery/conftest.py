import pytest

from tests.support.gallery.generated_embeddings import EmbeddingGenerator


@pytest.fixture
def generator():
    return EmbeddingGenerator()
