import itertools

from tests.pairs import covering


def test_every_pair_stays_in_far_fewer_cases():
    product = list(itertools.product("abc", "abcd", range(20), [False, True]))
    kept = [product[i] for i in covering(product)]
    assert len(kept) < len(product) / 4
    for i, j in itertools.combinations(range(4), 2):
        assert {(each[i], each[j]) for each in kept} == {(each[i], each[j]) for each in product}


def test_each_value_stays_and_a_short_list_takes_turns():
    product = list(itertools.product("abc", range(12)))
    kept = [product[i] for i in covering(product, together=1)]
    assert sorted(number for _, number in kept) == list(range(12))
    assert sorted(letter for letter, _ in kept) == sorted("abc" * 4)
