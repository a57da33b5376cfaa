"""An operator of your own: its C runs on the device, and its NumPy is what that is verified against."""

import sys

import numpy as np

import crossnn
from crossnn import layers

SOURCE = """
void running_maximum(const void *const *inputs, void *const *outputs) {
    const float *x = inputs[0];
    float *y = outputs[0];
    for (int i = 0; i < 6; i++) y[i] = i && y[i - 1] > x[i] ? y[i - 1] : x[i];
}
"""

net = crossnn.Network()
x = net.add_input("x", (6,))
peaks = net.add(layers.StandIn((x.info,), SOURCE, "running_maximum", np.maximum.accumulate), x, name="peaks")
net.add_output("fall", net.add(layers.Subtraction(), peaks, x))

with crossnn.compile(net, device=sys.argv[1] if sys.argv[1:] else "local") as model:
    model.verify()
    print(model.run({"x": np.float32([1, 3, 2, 5, 1, 4])})["fall"])
