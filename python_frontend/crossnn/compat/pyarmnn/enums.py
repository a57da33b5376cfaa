"""Arm NN's enumerations: for each, its members in the order of their numbers, and what the importer calls them."""

from crossnn.compat.pyarmnn.errors import ArmnnError

_MEMBERS = {
    "ActivationFunction": "Sigmoid=sigmoid TanH=tanh Linear=linear ReLu=relu BoundedReLu=bounded_relu"
    " SoftReLu=soft_relu LeakyReLu=leaky_relu Abs=abs Sqrt=sqrt Square=square Elu=elu HardSwish=hard_swish Gelu=gelu",
    "ArgMinMaxFunction": "Min=min Max=max",
    "BinaryOperation": "Add=add Div=div Maximum=maximum Minimum=minimum Mul=mul Sub=sub SqDiff=squared_difference"
    " Power=power FloorDiv=floor_div",
    "ComparisonOperation": "Equal=equal Greater=greater GreaterOrEqual=greater_equal Less=less LessOrEqual=less_equal"
    " NotEqual=not_equal",
    "DataLayout": "- NCHW=NCHW NHWC=NHWC NDHWC=NDHWC NCDHW=NCDHW",
    "DataType": "Float16=float16 Float32=float32 QAsymmU8=uint8 Signed32=int32 Boolean=bool QSymmS16=int16 -"
    " QSymmS8=int8 QAsymmS8=int8 - Signed64=int64",
    "LogicalBinaryOperation": "LogicalAnd=and LogicalOr=or",
    "NormalizationAlgorithmChannel": "Across=across Within=within",
    "NormalizationAlgorithmMethod": "LocalBrightness=brightness LocalContrast=contrast",
    "OutputShapeRounding": "Floor=floor Ceiling=ceil",
    "PaddingMethod": "IgnoreValue=counted Exclude=excluded",
    "PaddingMode": "Constant=constant Reflect=reflect Symmetric=symmetric",
    "PoolingAlgorithm": "Max=max Average=average L2=l2",
    "ReduceOperation": "Sum=sum Max=max Mean=mean Min=min Prod=prod",
    "ResizeMethod": "Bilinear=bilinear NearestNeighbor=nearest",
    "ScatterNdFunction": "Update=update Add=add Sub=sub Max=max Min=min Mul=mul",
    "UnaryOperation": "Abs=abs Exp=exp Sqrt=sqrt Rsqrt=rsqrt Neg=neg LogicalNot=not Log=log Sin=sin Ceil=ceil",
}
_NUMBERED = {
    enum: {number: member.split("=") for number, member in enumerate(members.split()) if member != "-"}
    for enum, members in _MEMBERS.items()
}

FLAT_NAMES = {f"{enum}_{name}": number for enum, members in _NUMBERED.items() for number, (name, _) in members.items()}


def meaning(enum: str, number: int) -> str:
    if number not in _NUMBERED[enum]:
        raise ArmnnError(f"{number!r} is not a {enum}.")
    return _NUMBERED[enum][number][1]
