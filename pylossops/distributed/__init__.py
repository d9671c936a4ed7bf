"""Cross-entropy for classes that are spread over processes. See docs/distributed.md.

A ``group`` is an ``mpi4py`` communicator or a ``torch.distributed`` process group, where None is
the default one. Importing this module imports neither library.
"""

from ._cross_entropy import cross_entropy
from ._rings import register_ring, unregister_ring

__all__ = ["cross_entropy", "register_ring", "unregister_ring"]
