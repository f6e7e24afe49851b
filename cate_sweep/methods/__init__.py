"""The methods that ship, and the classes from which any method is made.

`method.py` and `network.py` are the authoring API, and `registry.py` finds a method by its name. `adapters.py` and
`module.py` make methods of users' classes. `shared/` holds the layers and objectives that several methods use. Each
other module or package is one method.
"""

from cate_sweep.methods.registry import BUILT_IN, find_method, short_name
from cate_sweep.source_code import place_of

__all__ = ["BUILT_IN", "find_method", "place_of", "short_name"]
