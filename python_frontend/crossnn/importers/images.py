"""The converters of image operators that TensorFlow and TFLite define alike."""

from crossnn import layers
from crossnn.errors import InputError
from crossnn.importers.idioms import pairs
from crossnn.importers.site import Site
from crossnn.tensors import Tensor


def resize(site: Site, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Tensor:
    return site.add(resize_layer(site, align_corners, half_pixel_centers), site.input(0))


def resize_layer(site: Site, align_corners: bool, half_pixel_centers: bool) -> layers.Resize:
    if align_corners and half_pixel_centers:
        raise InputError("it sets both align_corners and half_pixel_centers")
    height, width = site.integers(1, "the size")
    return layers.Resize(
        (height, width),
        "bilinear" if "bilinear" in site.kind.lower() else "nearest",
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric",
    )


def space_to_batch(site: Site) -> Tensor:
    layer = layers.SpaceToBatchNd(site.integers(1, "the block"), pairs(site.integers(2, "the padding")))
    return site.add(layer, site.input(0))


def batch_to_space(site: Site) -> Tensor:
    layer = layers.BatchToSpaceNd(site.integers(1, "the block"), pairs(site.integers(2, "the crops")))
    return site.add(layer, site.input(0))
