"""What `import onnxruntime` finds in a process that was started afresh by one that uses `ferrule.ort`."""

import sys

import ferrule.ort

del sys.modules[__name__]
ferrule.ort.install()
