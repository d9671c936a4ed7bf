import pytest

from tests.support import peer


@pytest.fixture(autouse=True)
def _seeded():
    peer("torch").manual_seed(0)


@pytest.fixture
def quick_inductor():
    """Probing the compiler for vector extensions, and precompiling headers, is slow."""
    settings, changes = peer("torch._inductor.config"), {"cpp.vec_isa_ok": False}
    if hasattr(settings, "cpp_cache_precompile_headers"):  # not in PyTorch 2.4
        changes["cpp_cache_precompile_headers"] = False
    with settings.patch(changes):
        yield
