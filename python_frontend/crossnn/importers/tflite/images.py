"""Resizing, rearranging and normalizing images, and turning a detector's results into boxes."""

from collections.abc import Sequence

from crossnn import layers
from crossnn.importers import images
from crossnn.importers.site import Site
from crossnn.importers.tflite.table import OPERATORS, emit, then_fused
from crossnn.tensors import Tensor

OPERATORS.converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")(images.resize)
OPERATORS.converts("SPACE_TO_BATCH_ND")(images.space_to_batch)
OPERATORS.converts("BATCH_TO_SPACE_ND")(images.batch_to_space)


@OPERATORS.converts("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def depth_blocks(site: Site, *, block_size: int) -> Tensor:
    layer = layers.SpaceToDepth if site.kind == "SPACE_TO_DEPTH" else layers.DepthToSpace
    return site.add(layer(block_size), site.input(0))


@OPERATORS.converts("L2_NORMALIZATION")
def l2_normalization(site: Site, *, fused_activation_function: int = 0) -> Tensor:
    return then_fused(site, emit(site, layers.L2Normalization(), site.input(0)), fused_activation_function)


@OPERATORS.converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response(site: Site, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    return site.add(layers.Normalization(2 * radius + 1, alpha, beta, bias), site.input(0))


@OPERATORS.converts("CUSTOM:TFLite_Detection_PostProcess")
def detections(
    site: Site,
    *,
    num_classes: int,
    max_detections: int,
    max_classes_per_detection: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    use_regular_nms: bool = False,
    detections_per_class: int = 100,
) -> Sequence[Tensor]:
    layer = layers.DetectionPostProcess(
        classes=num_classes,
        max_detections=max_detections,
        score_threshold=nms_score_threshold,
        iou_threshold=nms_iou_threshold,
        scales=(y_scale, x_scale, h_scale, w_scale),
        classes_per_detection=max_classes_per_detection,
        regular_nms=use_regular_nms,
        detections_per_class=detections_per_class,
    )
    return site.add_many(layer, *site.inputs)
