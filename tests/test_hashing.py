import hashlib

import numpy as np
import pytest

from cate_sweep.hashing import digest


def test_it_is_the_sha256_of_canonical_json():
    assert digest({"b": (1, None), "a": "x"}) == hashlib.sha256(b'[{"a":"x","b":[1,null]}]').hexdigest()[:20]


def test_an_array_counts_by_its_values_shape_and_type_but_not_by_its_layout():
    x = np.arange(6.0).reshape(2, 3)
    assert digest(x) == digest(np.asfortranarray(x))
    assert len({digest(each) for each in (x, x + 1, x.reshape(3, 2), x.view(np.int64))}) == 4
    assert digest(np.array(["a"], "U1")) == digest(np.array(["a"], "U9"))


def test_an_object_is_refused_rather_than_hashed_by_its_address():
    with pytest.raises(TypeError, match="not a plain value"):
        digest(object())
