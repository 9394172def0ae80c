from pathlib import Path

import pytest

from ctxopt.core.site_names import find_site, short_names
from ctxopt_parser.sites import Site


def site(id):
    label = id.partition("[")[2].removesuffix("]").removesuffix("#2")
    return Site(id, label, Path(id.partition("#")[0]), 1, (), "", False)


@pytest.mark.parametrize(
    "names",
    [
        {"a.as#A.f[x]": "x", "a.as#A.f[y]": "y"},
        {"a.as#A.f[x]": "A.x", "b.as#B.f[x]": "B.x"},
        {"a.as#A.f[x]": "f.x", "a.as#A.g[x]": "g.x", "a.as#A[x]": "a.A.x"},
        {"a.as#A.f[x]": "x#1", "a.as#A.f[x#2]": "x#2"},
        {"a.py#run[x]": "a.x", "b.py#run[x]": "b.x", "c.py#<module>[x]": "c.x"},
        {"a.as#A.f[x]": "f.x", "a.as#B.g[x]": "B.x", "a.as#B.g[A.x]": "A.x"},
        {"a.as#A.f[-x]": "A.-x", "a.as#A.f[]": "A.", "a.as#A.f[a] b#c]": "a] b#c"},
    ],
)
def test_each_site_has_the_shortest_name_that_finds_it_alone(names):
    sites = list(map(site, names))
    assert short_names(sites) == names
    assert all(find_site(sites, names[one.id]) is find_site(sites, one.id) is one for one in sites)
