"""The language aie: NPUEval's kernels for AMD's AI Engines, checked on the host and never timed there."""
