"""Other libraries' interfaces, over crossnn: `from crossnn.compat import pyarmnn as ann`."""
