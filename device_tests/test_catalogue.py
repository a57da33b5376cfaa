"""Every layer, compiled, against the reference."""

import pytest

from crossnn import connect
from device_tests import catalogue
from device_tests.harness import check


def check_group(device, group, backends=(), **options):
    samples = catalogue.samples(group)
    networks, inputs = ({label: getattr(s, part) for label, s in samples.items()} for part in ("network", "inputs"))
    check(device, networks, backends, inputs=inputs, **options)


@pytest.mark.parametrize("group", catalogue.GROUPS)
def test_layers_match_the_reference(device, group):
    check_group(device, group)


@pytest.mark.parametrize("group", catalogue.GROUPS)
def test_portable_kernels_match_the_reference_under_sanitizers(group):
    with connect("local") as host:
        check_group(host, group, ["c"], sanitize="address,undefined")
