import pytest

from tests.optimizers.factories import unoptimized


@pytest.fixture(scope="module", autouse=True)
def _compile_quickly():
    with unoptimized():
        yield
